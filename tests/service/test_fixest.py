"""A formula that R's fixest accepts means the same here, or is refused with the way to write it."""

import json

import numpy as np
import pytest

from ivstack import ProblemError, Spec
from ivstack.data.table import Table
from ivstack.local import run
from ivstack_schemas.limits import Limits
from ivstack_schemas.resources import Reading
from ivstack_service.readers import read_table
from tests.support import OLS, ROOT

EXPECTED = json.loads((ROOT / "tests/data/fixest/expected.json").read_text())
REFUSED = {
    "y ~ x:p + x:g | d ~ z": "add the term x",
    "y ~ x:g + g:dose | d ~ z": "add the term g",
    "y ~ x + I(lg == T) | d ~ z": "TRUE or FALSE",
    "y ~ i(g, x, ref = TRUE) | d ~ z": "Name the level",
    'y ~ x + i(g, dose, ref = "u") | d ~ z': "C(a):C(b)",
    "y ~ x + i(g, day) | d ~ z": "C(a):C(b)",
    "y ~ x + i(a, keep = 2:3) | d ~ z": "cannot stand here",
    "y ~ g/x | d ~ z": "a + a:b",
    "y ~ 0 + x | d ~ z": "The intercept",
    "y - x2 ~ x | d ~ z": "write I()",
    "y ~ x + I(x2 / max(p, 1)) | d ~ z": "pmax()",
    "y ~ x + log(p, 10) | d ~ z": "takes one value",
    "y ~ x + I(a %% 2) | d ~ z": "one %",
    "y ~ x + poly(p, 2) | d ~ z": "Choose among",
    "y ~ x | a*b | d ~ z": "a^b",
    "y ~ x | a:b | d ~ z": "a^b",
}


def estimate(formula="y ~ x | d ~ z", **fields):
    columns = read_table(ROOT / "tests/data/cases/r_types.rds", "r_types.rds", Limits(), Reading())
    model = "pliv" if formula.count("~") == 2 else "plr"
    spec = Spec(formula=formula, model=model, learners=OLS, folds=2, derived={"day": "t"}, **fields)
    return run(Table.of(columns), [spec])[0]


@pytest.mark.parametrize("formula", [each for each in EXPECTED if each not in REFUSED])
def test_it_means_the_same(formula):
    result = estimate(formula)
    rows = [row for row in result.estimates if row.estimator == "2sls"] or result.ols
    ours, theirs = [[row.estimate, row.std_error] for row in rows], EXPECTED[formula]
    if not result.spec.instruments:  # The treatments are the first term, which R may list last.
        theirs = [min(theirs, key=lambda line: abs(line[0] - each[0])) for each in ours]
    assert np.array(ours) == pytest.approx(np.array(theirs), rel=1e-6)


@pytest.mark.parametrize(("formula", "words"), REFUSED.items())
def test_or_it_is_refused(formula, words):
    assert formula in EXPECTED
    with pytest.raises(ProblemError) as refusal:
        estimate(formula)
    assert words in str(refusal.value)


def test_a_power_of_a_sum_says_what_it_is_and_categories_are_crossed():
    assert "one column, a power of the sum" in estimate("y ~ (x + x2)^2 | d ~ z").warnings[0]
    assert estimate("y ~ (x + g + k)^2 | d ~ z").ols == estimate("y ~ x*g + x*k + g:k | d ~ z").ols


def test_slopes_by_a_logical_are_named_by_its_words():
    assert estimate("y ~ x + yn | d:yn ~ z:yn").spec.treatments == ["yn=no:d", "yn=yes:d"]


def test_a_filter_takes_dates_in_the_zone_of_the_column():
    assert estimate(where='t >= "2020-01-01"').rows_used == 400
