"""`derived` and `where`: what pandas gives, or a clear refusal."""

import random

import numpy as np
import pandas as pd
import pytest

from ivstack import ProblemError, Spec
from ivstack.data.table import Column, Table
from ivstack.data.tidying import tidy_frame, with_numbers
from ivstack.language.derived import Derived
from ivstack_schemas.limits import Limits
from tests.support import SPEC, design_of, numbers, run, study

DATA = pd.DataFrame(
    {
        "x": [-2.5, -1, 0, 0.5, 3, None, 7, 2],
        "n": [0, 1, 2, 3, 1, 2, -4, 2],
        "class": [1.5, None, 2, 0, -1, None, 7, 2],
        "a `b` c": [1, 0, 0, 1, 1, 0, 1, 0],
        "region": ["north", "south", None, "east", "north", "it's", "south", "east"],
        "home": ["north", "east", "east", None, "south", "it's", "south", "north"],
        "day": pd.to_datetime(["2020-01-01", "2020-06-30", None, "2021-01-01"] * 2),
        "id": [123456789012345678 + at for at in range(8)],
        "single": np.array([0.1, 0.2, 0.3, 0.1] * 2, "f4"),
        "married": ["yes", "no"] * 4,
    }
)
COLUMNS = {"x": "x", "N": "n", "class": "class", "`a ``b`` c`": "a `b` c"}
FUNCTIONS = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
FUNCTIONS |= {"asinh": np.arcsinh}
SIGNS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "**": "pow", "^": "pow"}
SIGNS |= {"%": "mod", "//": "floordiv"}
TESTS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def value(text, table=None, limits=None):
    spec = Spec(**SPEC, derived={"new": text})
    derived = Derived(table or tidy_frame(DATA), spec, limits or Limits())
    return derived.read(["new"])[0]["new"].values


def amount(draw, depth):
    """A random expression, and its value in pandas."""
    kind = draw.randrange(2 if depth == 0 else 7)
    if kind == 0:
        name = draw.choice(list(COLUMNS))
        return name, DATA[COLUMNS[name]].astype(float)
    if kind == 1:
        constant = draw.choice([0, 1, 2, 0.5, 1e3])
        return str(constant), pd.Series(float(constant), DATA.index)
    if kind == 2:
        text, truth = condition(draw, depth - 1)
        return f"({text})", truth.astype(float)
    (a, x), (b, y) = amount(draw, depth - 1), amount(draw, depth - 1)
    name, sign, pick = (draw.choice(list(each)) for each in (FUNCTIONS, SIGNS, ["min", "max"]))
    text, found = [
        (f"{name}({a})", FUNCTIONS[name](x)),
        (f"({a} {sign} {b})", getattr(x, SIGNS[sign])(y)),
        (f"(-{a})", 0 - x),
        (f"{pick}({a}, {b})", getattr(pd.concat([x, y], axis=1), pick)(axis=1, skipna=False)),
    ][kind - 3]
    return text, found.replace([np.inf, -np.inf], np.nan)


def condition(draw, depth):
    """Likewise, in pandas' logic of true, false and unknown."""
    kind = draw.randrange(4 if depth == 0 else 7)
    if kind >= 4:
        (a, p), (b, q) = condition(draw, depth - 1), condition(draw, depth - 1)
        return [(f"({a} and {b})", p & q), (f"({a} or {b})", p | q), (f"(not {a})", ~p)][kind - 4]
    (a, x), (b, y), (c, z) = (
        (t, v.astype("Float64")) for t, v in (amount(draw, depth) for _ in "abc")
    )
    first, second = draw.choices(list(TESTS), k=2)
    p, q = getattr(x, TESTS[first])(y), getattr(y, TESTS[second])(z)
    return [
        (f"{a} {first} {b}", p),
        (f"{a} {first} {b} {second} {c}", p & q),
        (f"{a} not in [1, -1, 0.5]", ~x.isin([1, -1, 0.5]).mask(x.isna())),
        (f"isna({a})", x.isna().astype("boolean")),
    ][kind]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_expressions_give_what_pandas_gives():
    draw = random.Random(0)
    for _ in range(400):
        text, expected = draw.choice([amount, condition])(draw, 3)
        np.testing.assert_allclose(value(text), expected.astype(float), 1e-12, err_msg=text)


def test_any_other_text_gives_a_value_or_a_refusal():
    words = (
        "x n region home day id married C( log( min( isna( I( ( ) ) [ ] , + - * / ^ < == != = in "
    )
    words += (
        """not and or 1 0 2.5 1e999 "north" "2020-01-01" true ` ' . ~ | : \\ é nope __import__("""
    )
    draw, table, outcomes = random.Random(1), tidy_frame(DATA), []
    for _ in range(1500):
        text, _ = condition(draw, 0)
        parts = text.split()
        for _ in range(draw.randrange(1, 3)):
            parts[draw.randrange(len(parts))] = draw.choice(words.split())
        try:
            outcomes.append(len(value(" ".join(parts), table)))
        except ProblemError as error:
            outcomes.append(error.status)
    assert set(outcomes) == {len(DATA), 422}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-n^2 + 2^-1 * 4 - 3 - 1", -(DATA.n**2) - 2),
        ("2**3**n / 4 / 2", 2.0**3.0**DATA.n / 8),
        ("not n > 1 and n > 0 or n == -4", [0, 1, 0, 0, 1, 0, 1, 0]),
        ("n >= 1 & n <= 2 | !(n > -1)", [0, 1, 1, 0, 1, 1, 1, 1]),
        ("""region not in ["north", "it's"]""", [0, 1, None, 1, 0, 0, 1, 1]),
        ("region == home", [1, 0, None, None, 0, 1, 1, 0]),
        ('"2020-06-30" <= day < "31 Dec 2020"', [0, 1, None, 0] * 2),
        ("id in (123456789012345679, 5)", [0, 1, 0, 0, 0, 0, 0, 0]),
        ("single <= 0.2 and single != 0.1", [0, 1, 0, 0] * 2),
        ('married == "yes" and married == True', [1, 0] * 4),
        ("notna(region) * np.log(1)", [0] * 8),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(value(text), np.array(expected, float))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n = 2", "character 3 (n ▸= 2): '=' cannot stand here. Write == to compare"),
        ("log(x", "character 6 (log(x▸): It ends too soon"),
        ("1 + lg(x)", "(1 + ▸lg(x)): There is no function 'lg'"),
        (
            "x + regoin",
            "(x + ▸regoin): Column 'regoin' is not in the data set. Did you mean 'region'",
        ),
        ("__import__('os').system('true')", "cannot stand here"),
        ("1 + 2 * region", "(1 + 2 * ▸region): Column 'region', data row 1, holds 'north'"),
        ('region != "North"', "no row has that value"),
        ("day > 2020-01-01", "Write a date in quotes"),
        ("id % 2", "too many digits"),
        ("x and n > 1", "(▸x and n > 1): This is not true or false"),
        ("max(x)", "two or more"),
        ("new + 1", "made from itself"),
        ("abs(" * 1500 + "x" + ")" * 1500, "nested over"),
        ("-" * 9000 + "x", "nested over"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_points_at_its_place(text, words):
    with pytest.raises(ProblemError) as caught:
        value(text)
    assert words in str(caught.value)


def test_labels_that_numbers_would_merge_must_be_quoted():
    text = pd.Series(["1.1", "1.10", "2"], name="code")
    table = Table.of({"code": with_numbers(Column(text), text.astype(float), text)})
    assert value('code == "1.10" or code == 2', table).tolist() == [0, 1, 1]
    with pytest.raises(ProblemError, match="in quotes"):
        value("code == 1.10", table)


def test_the_work_is_limited():
    with pytest.raises(ProblemError, match="IVSTACK_MAX_EXPRESSION_STEPS"):
        value(" + ".join(["x"] * 100), limits=Limits(max_expression_steps=1000))


def test_derived_columns_serve_in_every_role_and_undefined_rows_are_counted():
    frame = study().assign(wage=lambda f: np.exp(f.y).mask(f.index < 7, 0))
    frame.loc[[3, 10, 11], "c"] = None
    derived = {"ly": "log(wage)", "size": "w^2", "town": "g // 2", "high": "town >= 10"}
    roles = {"outcome": "ly", "weights": "size", "cluster": "town", "fixed_effects": "high"}
    result = run(frame, derived=derived, where="not c > 1.5", **roles, by="high")
    plain = frame.assign(ly=frame.y, size=frame.w**2, town=frame.g // 2, high=frame.g >= 20)
    expected = run(plain[(frame.c <= 1.5) & (frame.wage > 0)], **roles)
    assert numbers(result) == pytest.approx(numbers(expected), rel=1e-9)
    assert result.rows_outside_subset == (~(frame.c <= 1.5)).sum()
    assert result.rows_dropped_by_column == {"ly": ((frame.c <= 1.5) & (frame.wage == 0)).sum()}
    assert "The filter left out 3 rows in which it is missing or undefined." in result.warnings


def test_a_derived_column_cannot_replace_one_of_the_data():
    with pytest.raises(ProblemError, match="already have a column 'a'"):
        design_of(study(), derived={"a": "c + 1"})
