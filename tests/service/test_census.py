"""The census job through HTTP, against R ddml on the same folds."""

import json

import numpy as np
import pytest

import ivstack
from benchmarks.harness import Serve
from ivstack.census import SPEC, STUDY
from tests.support import ROOT

REFERENCE = json.loads((ROOT / "tests/data/ddml_reference.json").read_text())["census80"]


@pytest.fixture(scope="module")
def frame(census):
    return census.assign(fold=np.arange(len(census)) % 2)


def on_even_and_odd_rows(api, frame):
    return api.run(SPEC | {"dataset_id": api.upload(frame), "fold_column": "fold"})["result"]


@pytest.fixture(scope="module")
def result(service, frame):
    return on_even_and_odd_rows(service.api, frame)


def figures(result, estimator):
    row = next(row for row in result["estimates"] if row["estimator"] == estimator)
    (first,) = row["first_stage"]["coefficients"]
    return [row["estimate"], row["std_error"], first["estimate"], first["std_error"]]


def test_2sls(result):
    expected = list(REFERENCE["2sls_by_linearmodels"].values())
    assert figures(result, "2sls") == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    "estimator", ["stacking", "lasso", "ridge", "xgboost_0.01", "xgboost_0.03"]
)
def test_learners(result, estimator):
    """Lasso and ridge differ from glmnet in their inner folds and in centring before powers."""
    found, expected = figures(result, estimator), list(REFERENCE[estimator].values())[:4]
    assert found == pytest.approx(expected, abs=1e-4 if "xgboost" in estimator else 0.003)
    assert found[1::2] == pytest.approx(expected[1::2], rel=0.01)
    for nuisance in result["nuisances"]:
        fits = {"stacking": nuisance} | {fit["name"]: fit for fit in nuisance["learners"]}
        assert fits[estimator]["mspe"] <= REFERENCE[estimator][f"mspe_{nuisance['role']}"] * 1.0005


def test_one_worker_two_workers_and_the_library_give_identical_results(result, frame, tmp_path):
    with Serve(tmp_path, workers=1) as alone:
        assert on_even_and_odd_rows(alone.api, frame) == result
    local = ivstack.estimate(frame, SPEC | {"fold_column": "fold"}).model_dump()
    assert local | {"provenance": None} == result | {"provenance": None}


def test_the_whole_study_shows_the_published_pattern(api):
    job = api.run(STUDY | {"seed": 7})
    result = job["result"]
    assert result["verdict"]["status"] == "identified"
    assert result["headline"] == [result["estimates"][-1]]
    for row in result["estimates"]:
        assert row["estimate"] == pytest.approx(result["estimates"][0]["estimate"], abs=0.01)
    assert [
        (c["instrument"], c["constrained"], c["verdict"]["status"]) for c in result["checks"]
    ] == [
        ("observed", False, "collapsed"),
        ("placebo", True, "weak"),
        ("placebo", False, "weak"),
    ]
    unconstrained, *placebos = result["checks"]
    assert unconstrained["verdict"]["culprits"] == ["boy1st", "boy2nd"]
    assert {row["status"] for row in unconstrained["estimates"][1:]} == {"collapsed"}
    for row in (row for placebo in placebos for row in placebo["estimates"]):
        (first,) = row["first_stage"]["coefficients"]
        assert abs(first["estimate"]) < 3 * first["std_error"]
    # Four targets, each with and without the constraint, where four variants apart need twelve.
    assert job["progress"]["fits_run"] == 8 * 4 * 2
