"""Every value is read as it was saved, in every format and through every door."""

import datetime
import json
import unicodedata

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from ivstack import ProblemError
from tests.support import QUICK, ROOT, SPEC, inline, numbers, problem, run, study

CASES = json.loads((ROOT / "tests/data/cases/cases.json").read_text())
REFUSED = {"cluster_case.csv": ["'town'", "letter case"], "thousands.tsv": ["'y'", "'decimal'"]}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_ordinary_files_that_are_easy_to_misread(api, case):
    """The expected values are linearmodels', from the data as they were before saving."""
    path = ROOT / "tests/data/cases" / case["file"]
    spec = case["spec"] | {"dataset_id": api.upload(path)}
    if case["file"] in REFUSED:
        assert case["or_refused"]
        problem(api.post("/jobs", json=spec), 422, *REFUSED[case["file"]])
        if case["file"] != "thousands.tsv":
            return
        file = {"file": (path.name, path.read_bytes())}
        spec["dataset_id"] = api.post("/datasets", files=file, data={"decimal": ","}).json()["id"]
    result = api.run(spec)["result"]
    found = [result["estimates"][0][name] for name in ("estimate", "std_error")]
    assert result["rows_used"] == case["rows"]
    assert found == pytest.approx([case["estimate"], case["std_error"]], rel=1e-6)


def random_table(seed):
    """Quarters and eighths, which every format holds exactly."""
    random = np.random.default_rng(seed)
    frame = (study(150, seed)[["y", "d", "z", "a"]] * 8).round() / 8
    frame["y"] *= random.choice([1, 1000])
    ids = [
        [f"{n // 10 + 1}.{'1' + '0' * (n % 10)}" for n in range(30)],
        [str(900_000_000_000_000_000 + n) for n in range(30)],
        [f"{n % 10:0{1 + n // 10}d}" for n in range(30)],
    ][seed % 3]
    frame["id"] = random.choice(ids, 150)
    frame["code"] = random.choice(["EU", "AS", "NA", "AF"], 150)
    frame["owns"] = random.choice(["Yes", "No"], 150)
    frame["day"] = pd.Timestamp("2019-12-01") + pd.to_timedelta(random.integers(400, size=150), "D")
    return frame.mask(random.random(frame.shape) < 0.01)


def spelt(frame, pattern):
    return frame.assign(day=frame.day.dt.strftime(pattern))


def blanked(frame):
    return frame.fillna(dict.fromkeys(["id", "code", "owns"], ""))


WRITERS = {
    "a.csv": lambda f, p: f.to_csv(p, index=False),
    "b.csv": lambda f, p: spelt(f, "%d.%m.%Y").to_csv(p, index=False, sep=";", decimal=","),
    "c.csv": lambda f, p: spelt(f, "%m/%d/%y").to_csv(p),
    "d.csv": lambda f, p: spelt(f, "%b %d, %Y").to_csv(p, index=False),
    "a.tsv": lambda f, p: spelt(f, "%d%b%Y").to_csv(p, index=False, sep="\t"),
    "a.parquet": lambda f, p: f.set_index("day").to_parquet(p),
    "b.parquet": lambda f, p: f.assign(day=f.day.dt.date).astype({"id": "category"}).to_parquet(p),
    "a.feather": lambda f, p: f.to_feather(p),
    "a.xlsx": lambda f, p: f.to_excel(p, index=False),
    "a.ods": lambda f, p: f.to_excel(p, index=False),
    "a.dta": lambda f, p: blanked(f).to_stata(p, write_index=False, convert_dates={"day": "td"}),
    "a.sav": lambda f, p: pyreadstat.write_sav(blanked(f), p),
    "a.xpt": lambda f, p: pyreadstat.write_xport(blanked(f), p),
    "a.rds": lambda f, p: rdata.write_rds(
        p,
        spelt(f, "%Y-%m-%d").astype(
            dict.fromkeys(["id", "code", "owns"], "category") | {"day": object}
        ),
    ),
}


@pytest.mark.parametrize("seed", range(6))
def test_a_random_table_gives_one_result_in_every_format_and_through_every_door(
    api, run_file, seed
):
    frame = random_table(seed)
    design = {
        "controls": ["a", "code", "owns", "day"],
        "cluster": "id",
        "learners": QUICK,
        "folds": 2,
    }
    expected = run(frame, **design)
    assert (expected.rows_used, expected.clusters) == (
        len(frame.dropna()),
        frame.dropna().id.nunique(),
    )
    for name, write in WRITERS.items():
        result = run_file(lambda path, write=write: write(frame, path), name, **design)
        assert numbers(result) == pytest.approx(numbers(expected), rel=1e-6), name
        assert result.warnings == expected.warnings, name
    cells = spelt(frame, "%Y-%m-%d").astype(object).where(frame.notna(), None)
    assert (
        api.run(inline(cells, **design))["result"]["estimates"]
        == expected.model_dump()["estimates"]
    )


def test_the_classes_of_r_keep_their_values_and_odd_columns_spoil_nothing(columns_of):
    found = columns_of((ROOT / "tests/data/odd.RData").read_bytes(), "odd.RData")
    assert {
        n: c.values.astype(object).where(c.values.notna(), None).tolist() for n, c in found.items()
    } == {
        "falling": [3, 2, 1],
        "sorted": [1, 2, 3],
        "series": [5, 6, 7],
        "id": [900000000000000001, None, 900000000000000002],
        "day": [1, None, -1],
        "moment": [1.5, None, 0],
        "wait": [1, 2, None],
        "city": ["Köln", None, "Oslo"],
        "kind": ["a", None, "b"],
        "owns": [1, 0, None],
    } | {name: [None] * 3 for name in ("lists", "matrix", "complex")}
    assert (found["city"].facts.label, found["lists"].facts.type) == ("Place of birth", "other")


@pytest.mark.parametrize("odd", [[1, 2], {"a": 1}, b"\xff\0"])
def test_a_column_that_no_job_can_use_is_refused_only_when_used(run_file, odd):
    frame = study().assign(odd=[odd] * 400)
    assert numbers(run_file(frame.to_parquet(), "a.parquet")) == numbers(run(frame))
    for door in (
        lambda **c: run_file(frame.to_parquet(), "a.parquet", **c),
        lambda **c: run(frame, **c),
    ):
        with pytest.raises(ProblemError, match="'odd' holds lists, records or binary"):
            door(cluster="odd")


def test_an_index_with_a_name_is_a_column(run_file):
    frame = study().rename_axis("year")
    expected = numbers(run(frame.reset_index(), controls=["year"]))
    assert numbers(run(frame, controls=["year"])) == expected
    assert numbers(run_file(frame.to_parquet(), "a.parquet", controls=["year"])) == expected


@pytest.mark.parametrize(
    "role",
    [
        {"cluster": "k"},
        {"fixed_effects": "k"},
        {"fold_column": "k"},
        {"controls": ["k"]},
        {"controls": ["k"], "categorical": ["k"]},
        {"subset": {"k": ["Zürich 0", "Zürich 1"]}},
    ],
)
def test_labels_get_the_same_treatment_in_every_role(run_file, role):
    frame = study().assign(k=lambda f: "Zürich " + (f.g % 6).astype(str))
    odd = frame.index % 2 == 1
    padded = frame.k.mask(odd, " " + frame.k.map(lambda k: unicodedata.normalize("NFD", k)))
    assert numbers(run(frame.assign(k=padded), **role)) == numbers(run(frame, **role))
    cased = frame.assign(k=frame.k.mask(odd, frame.k.str.upper()))
    with pytest.raises(ProblemError, match=r"'k', data row \d+, .* another letter case"):
        run(cased, **role)
    apart = frame.assign(k=frame.k.mask(odd, "Z" + frame.k))
    found = numbers(run(cased, case_sensitive="k", **role))[:2]
    assert found == pytest.approx(numbers(run(apart, **role))[:2])


def test_a_filter_tells_labels_apart_as_they_were_written(run_file):
    ids = np.resize(["1.1", "1.10", "1.10", "2.5"], 400)
    long = np.resize(["900000000000000001", "900000000000000002", "900000000000000002", ""], 400)
    days = np.resize(["13/01/2020", "01/02/2020", "01/02/2020", "02/01/2020"], 400)
    text = study().assign(id=ids, long=long, day=days).to_csv()
    for subset, rows in [
        ({"id": ["1.10"]}, 200),
        ({"id": [1.1]}, 100),
        ({"long": [900000000000000001]}, 100),
        ({"long": ["900000000000000002"]}, 200),
        ({"day": ["2020-02-01"]}, 200),
    ]:
        assert run_file(text, subset=subset).rows_used == rows
    as_number = run(study().assign(id=ids.astype(float)), controls=["id"])
    assert numbers(run_file(text, controls=["id"])) == numbers(as_number)


@pytest.mark.parametrize(
    ("text", "missing", "kept", "words"),
    [
        ("k,x\nEU,1\nNA,2\nAS,3", None, True, "'NA' was taken as a code"),
        ("k,x\nEU,1\nNA,2\nAS,NA", None, False, "'NA' was taken as missing"),
        ("k,x\nEurope,1\nNA,2\nAsia,3", None, False, "'NA' was taken as missing"),
        ('"k","x"\n"EU",1\n"NA",2\n"AS",NA', None, True, "'NA' was taken as a code"),
        ('"k","x"\n"EU",1\nNA,2\n"AS",3', None, False, ""),
        ("k,x\nEurope,1\nNA,2\nAsia,NA", [""], True, ""),
        ("k,x\nEU,1\nNA,2\nAS,3", ["NA"], False, ""),
    ],
)
def test_na_is_a_code_or_missing_and_never_in_silence(columns_of, text, missing, kept, words):
    found = columns_of(text, missing=missing)
    assert found["k"].values.notna().all() == kept
    assert (found["k"].facts.assumption or "").partition(";")[0] == words
    assert found["x"].facts.type == "numeric"


@pytest.mark.parametrize("missing", [["", "-99"], '["-99"]'])
def test_an_upload_lists_what_is_missing(api, missing):
    file = {"file": ("a.csv", b"k,x\nEurope,1\nNA,-99\nAsia,3")}
    columns = api.post("/datasets", files=file, data={"missing": missing}).json()["columns"]
    assert [column["missing"] for column in columns] == [0, 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\tw\n782\t1\n1.009\t2", None),
        ("x,w\n782,1\n1.009,2", None),
        ("x;w\n1.234;1\n1.009;2", None),
        ("x\tw\n2.459\t1,2\n1.009\t3", None),
        ("x,w\n2.459,1\n1.009,2", [2.459, 1.009]),
        ("x\tw\n782\t0.5\n1.009\t2", [782, 1.009]),
        ("x;w\n782;0,5\n1.009;2", [782, 1009]),
        ('x,w\n782,0.5\n"1,009",2', [782, 1009]),
        ("x;w\n2.45;0,5\n1.009;2", [2.45, 1.009]),
    ],
)
def test_a_decimal_mark_is_never_guessed(columns_of, text, expected):
    column = columns_of(text)["x"]
    if expected:
        assert column.values.tolist() == expected
    else:
        assert "decimals or thousands" in column.facts.fault
        assert [columns_of(text, decimal=mark)["x"].values[1] for mark in ".,"] == [1.009, 1009]


def test_dates_that_could_be_read_two_ways_serve_only_as_labels(run_file):
    text = study().assign(day=lambda f: [f"{g % 6 + 1}/{g % 2 + 1}/2020" for g in f.g]).to_csv()
    with pytest.raises(ProblemError, match=r"'day', data row .* could swap"):
        run_file(text, controls=["day"])
    assert run_file(text, cluster="day").clusters == 6


def test_a_date_is_a_category_only_when_listed():
    frame = study().assign(day=lambda f: [datetime.date(2020, 1 + g % 3, 1) for g in f.g])
    assert "'day' entered as a date" in run(frame, controls=["day"]).warnings[0]
    result = run(frame, instruments=["z", "day"], categorical=["day"])
    assert result.estimates[0].first_stage.coefficients[1].instrument == "day=2020-02-01"


def test_a_two_valued_treatment_says_which_value_is_one():
    frame = study().assign(d=lambda f: np.where(f.d > 0, "control", "treated"))
    with pytest.raises(ProblemError, match=r'"ones": \{"d": "treated"\}'):
        run(frame)
    result = run(frame, ones={"D": "treated"})
    assert numbers(result) == numbers(run(frame.assign(d=frame.d == "treated")))
    assert result.warnings == ["'d' entered as 1 for 'treated' and 0 for 'control'."]
    with pytest.raises(ProblemError, match="must have two values"):
        run(frame.assign(d=frame.d.mask(frame.index == 0, "other")), ones={"d": "treated"})


def test_labels_are_kept_and_a_labelled_number_is_named(api, tmp_path):
    labels = {
        "column_labels": {"y": "Hourly wage, €"},
        "variable_value_labels": {"b": {0: "north", 1: "south"}},
    }
    pyreadstat.write_dta(study(), tmp_path / "a.dta", **labels)
    id = api.upload(tmp_path / "a.dta")
    assert api.get(f"/datasets/{id}").json()["columns"][0]["label"] == "Hourly wage, €"
    (warning,) = api.run(SPEC | {"dataset_id": id})["result"]["warnings"]
    assert "'b' entered as the numbers behind its value labels (0 'north', 1 'south')" in warning
    assert api.run(SPEC | {"dataset_id": id, "categorical": "b"})["result"]["warnings"] == []
