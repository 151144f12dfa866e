"""Categories, value labels, time zones and durations mean what they meant when they were saved."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from ivstack import ProblemError
from tests.support import numbers, run, study

LEVELS = {
    "decimals": [2.0, 0.5, 1.0],
    "numerals": ["2", "0.5", "1"],
    "dates": ["2022-01-01", "2020-01-01", "2020-06-01"],
    "stamps": list(pd.to_datetime(["2022-01-01", "2020-01-01", "2020-06-01"])),
}


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize(
    "role", [{"controls": ["a", "k"]}, {"instruments": ["z", "k"]}, {"fixed_effects": ["k"]}]
)
def test_a_saved_category_is_one_whatever_its_levels_look_like(run_file, levels, role):
    frame = study().assign(k=lambda f: pd.Categorical.from_codes(f.g % 3, levels))
    expected = numbers(run(frame.assign(k=np.array(["u", "v", "w"])[frame.g % 3]), **role))
    assert numbers(run(frame, **role)) == pytest.approx(expected)
    for name, write in {"a.parquet": frame.to_parquet, "a.feather": frame.to_feather}.items():
        assert numbers(run_file(write, name, **role))[:2] == pytest.approx(expected[:2])


def test_a_saved_category_keeps_its_order_and_is_no_outcome():
    frame = study().assign(k=lambda f: pd.Categorical.from_codes(f.g % 3, LEVELS["numerals"]))
    design = {"model": "plr", "instruments": []}
    assert run(frame, treatments="k", **design).spec.treatments == ["k=0.5", "k=1"]
    for role in ("outcome", "weights"):
        with pytest.raises(ProblemError, match=r"saved as a category.*I\(1 \* k\)"):
            run(frame, **{role: "k"})
    as_number = run(frame, outcome="n", derived={"n": "1 * k"})
    assert numbers(as_number) == numbers(run(frame.astype({"k": float}), outcome="k"))


def test_a_category_of_two_arms_needs_no_ones():
    frame = study(1000).assign(z=lambda f: 1 * (f.z > 0), d=lambda f: 1 * (f.d > 0))
    saved = {n: pd.Categorical.from_codes(frame[n], ["usual", "new"]) for n in ("z", "d")}
    found, expected = (run(each, model="late") for each in (frame.assign(**saved), frame))
    assert numbers(found) == pytest.approx(numbers(expected))


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
def test_value_labels_serve_in_filters_and_name_the_levels(run_file, name):
    frame, words = study().assign(k=lambda f: f.g % 4 + 1), {1: "NE", 2: "South", 3: "West"}
    writer = pyreadstat.write_dta if name == "a.dta" else pyreadstat.write_sav

    def job(**spec):
        return run_file(
            lambda p: writer(frame, p, variable_value_labels={"k": words}), name, **spec
        )

    expected = numbers(run(frame[frame.k != 3]))
    for spec in (
        {"where": "k != 'West'"},
        {"where": "k != 3"},
        {"subset": {"k": ["NE", 2, "South", 4]}},
    ):
        assert numbers(job(**spec)) == pytest.approx(expected)
    with pytest.raises(ProblemError, match="no row has that value"):
        job(where="k != 'Wets'")
    result = job(by="k", instruments=["z", "k"], categorical=["k"])
    assert [(x.value, x.label) for x in result.groups.levels] == [*words.items(), (4, None)]
    names = [each.instrument for each in result.estimates[0].first_stage.coefficients]
    assert names == ["z", "k=South", "k=West", "k=4"]
    assert "| West |" in result.to_markdown()
    assert "k = West" in result.to_csv()


def test_value_labels_that_repeat_stay_apart(run_file):
    frame, words = study().assign(k=lambda f: f.g % 3), {"k": {0: "2", 1: "other", 2: "other"}}
    design = {"model": "plr", "instruments": [], "treatments": ["k"], "categorical": ["k"]}
    found = run_file(
        lambda p: pyreadstat.write_dta(frame, p, variable_value_labels=words), "a.dta", **design
    )
    assert found.spec.treatments == ["k=other (1)", "k=other (2)"]
    assert numbers(found) == pytest.approx(numbers(run(frame, **design)))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles"])
def test_dates_are_those_of_their_own_zone(run_file, zone):
    stamps = pd.Series(pd.date_range("2019-12-31", periods=400, freq="15min", tz=zone))
    frame, where = study().assign(t=stamps), 't >= "2020-01-01" and t < "2020-01-03"'
    expected = numbers(run(frame[96:288]))
    mixed = frame.assign(t=[stamps[0].tz_convert("Asia/Tokyo") - pd.Timedelta(days=2), *stamps[1:]])
    for result in (
        run(frame, where=where),
        run(mixed, where=where),
        run_file(frame.to_parquet, "a.parquet", where=where),
        run_file(frame.to_csv(), where=where),
    ):
        assert numbers(result) == pytest.approx(expected)


def test_a_workbook_has_durations(columns_of):
    def write(last):
        book = openpyxl.Workbook()
        spans = [datetime.timedelta(hours=36), datetime.time(6), None, last]
        for line in [("x", "span", "clock"), *((1, each, datetime.time(18)) for each in spans)]:
            book.active.append(line)
        return columns_of(book.save, "a.xlsx")

    found = write("NA")
    assert found["span"].values.fillna(-1).tolist() == [1.5, 0.25, -1, -1]
    assert (found["clock"].values[0], found["clock"].facts.coding) == (0.75, "a duration, in days")
    assert "'soon', which is not a duration" in write("soon")["span"].facts.fault


@pytest.mark.parametrize(
    ("name", "shown", "stored", "kind", "days"),
    [
        *(("a.sav", f, 129_600, "numeric", 1.5) for f in ("DTIME11", "TIME8", "MTIME5")),
        *(("a.sav", f, 141_459 * 86_400, "date", 31) for f in ("MOYR8", "QYR8", "WKYR10")),
        *(("a.xpt", f, 129_600, "numeric", 1.5) for f in ("TIME8", "HHMM5", "E8601TM")),
        *(("a.xpt", f, 3684, "date", 31) for f in ("MONYY7", "YYQ6", "YYMMN6")),
        *(("a.xpt", f, 3684 * 86_400, "date", 31) for f in ("E8601DZ", "DTDATE9")),
        ("a.xpt", "BEST12", 3684, "numeric", 3684),
    ],
)
def test_formats_of_spss_and_sas(columns_of, name, shown, stored, kind, days):
    frame = pd.DataFrame({"t": [float(stored)] * 20})
    writer = pyreadstat.write_sav if name == "a.sav" else pyreadstat.write_xport
    column = columns_of(lambda p: writer(frame, p, variable_format={"t": shown}), name)["t"]
    assert (column.facts.type, column.values[0]) == (kind, days)


@pytest.mark.parametrize(
    ("usual", "stray"),
    [("South", "South."), ("South", '"South"'), ("U.S.", "US"), ("North East", "North-East")],
)
def test_a_label_with_stray_punctuation_is_named(usual, stray):
    frame = study().assign(k=lambda f: np.where(f.b, usual, "West").astype(object))
    frame.loc[0, "k"] = stray
    with pytest.raises(
        ProblemError, match=f"row 1, holds '{stray}', which other rows spell '{usual}'"
    ):
        run(frame, controls="k")
    assert run(frame, controls="k", case_sensitive="k").rows_used == 400


def test_signs_that_carry_meaning_are_no_likeness():
    labels = np.array(["A", "A-", "A+", "A*", "<5 km", ">5 km", "v1.1", "v11", "?", "!"])
    result = run(study().assign(k=lambda f: labels[f.g % 10]), fixed_effects="k")
    assert result.fixed_effects[0].levels == 10
