"""Jobs side by side through each door, and what every view must say."""

import io
import json
import subprocess

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import ivstack
from benchmarks.harness import IVSTACK, environment
from ivstack import local
from ivstack.crossfit.plan import Fit
from ivstack.report import report
from tests.support import EVERY_KIND, OLS, compile_latex, inline, problem, row, run, study

ODD = r"=a|b_% <script>x</script> \input{z}"
SPECS = [
    {"formula": "y ~ a | d ~ z"},
    {"formula": "y ~ a + c | g | d ~ z", "cluster": "g", "weights": "w", "by": "b"},
    {"formula": "log(w) ~ a + c | d ~ z3", "where": "a > -1 | c > 0"},
    {"formula": "y ~ a + c | d ~ I(a * c)"},
    {"formula": "y ~ d + a", "model": "plr"},
]
SPECS = [spec | {"learners": OLS} for spec in SPECS]


@pytest.fixture(scope="module")
def jobs(service, tmp_path_factory):
    file = tmp_path_factory.mktemp("tables") / "data.dta"
    study().to_stata(file, write_index=False, variable_labels={"d": "The dose"})
    dataset = service.api.upload(file)
    return [service.api.run(spec | {"dataset_id": dataset}) for spec in SPECS]


@pytest.fixture(scope="module")
def table(service, jobs):
    ids = ",".join(job["id"] for job in jobs)
    return lambda **options: service.api.get("/tables", params={"jobs": ids} | options)


def test_the_csv_holds_each_jobs_numbers(table, jobs):
    found = pd.read_csv(io.StringIO(table(format="csv").text), dtype=str, keep_default_na=False)
    lines = {tuple(line[:3]): list(line[3:]) for line in found.to_numpy()}
    result = jobs[1]["result"]
    linear, *_, headline = result["estimates"]
    for (panel, name), expected in {
        ("OLS", "d"): result["ols"][0],
        ("First stage", "z"): linear["first_stage"]["coefficients"][0],
        ("Reduced form", "z"): linear["reduced_form"]["coefficients"][0],
        ("2SLS", "d"): linear,
        ("Balanced", "d"): headline,
        ("Balanced, by b", "1"): result["groups"]["levels"][1]["estimates"][-1],
    }.items():
        for statistic in ("estimate", "std_error"):
            assert float(lines[panel, name, statistic][1]) == expected[statistic]
    frame = study()
    mean = float(lines["", "Outcome's mean", "value"][1])
    assert mean == pytest.approx(frame.y @ frame.w / frame.w.sum())
    assert float(lines["", "F, Balanced", "value"][1]) == headline["first_stage"]["f_statistic"]
    assert lines["Controls", "c", "value"] == ["No", "Yes", "Yes", "Yes", "No"]
    assert lines["Fixed effects", "g", "value"] == ["No", "Yes", "No", "No", "No"]
    assert lines["", "Clusters", "value"] == ["", "40", "", "", ""]
    assert lines["Balanced", "d", "marks"] == ["", "", "weak", "collapsed", ""]
    assert lines["Balanced", "d", "estimate"][3] == ""
    assert lines["", "95% Anderson-Rubin set", "value"][2]


def test_options_and_awkward_text_in_every_format(table, jobs, tmp_path):
    options = {
        "stars": True,
        "digits": 2,
        "titles": [ODD, *"bcde"],
        "labels": json.dumps({"d": ODD}),
    }
    markdown = MarkdownIt().enable("table").render(table(**options).text)
    headline = jobs[0]["result"]["headline"][0]
    for html in (markdown, table(format="html", **options).text):
        page = BeautifulSoup(html, "html.parser")
        lines = [[cell.text.strip() for cell in line(["th", "td"])] for line in page("tr")]
        after = lines[[line[0] for line in lines].index("Balanced") + 1]
        assert after[:2] == [ODD, f"{headline['estimate']:.2f}*** ({headline['std_error']:.2f})"]
        assert ODD in page.thead.text
        assert (
            "(2): Clustered standard errors, by g, in brackets.\n(2): Weighted by w." in page.text
        )
        assert not page("script")
    cells = pd.read_csv(io.StringIO(table(format="csv", **options).text), header=None).stack()
    assert not cells.dropna().str.startswith("=").any()
    assert "The dose" in table(labels=True, titles="a,b,c,d,e").text
    latex = table(format="latex", **options).text
    assert r"\input{" not in latex
    compile_latex(latex, tmp_path)


def test_refusals(service, table):
    problem(table(titles=["a", "b"]), 422, "2 'titles' for 5 jobs")
    problem(table(digits=99), 422, "'digits'")
    problem(table(labels="{d"), 422, "'labels'")
    problem(table(jobs=""), 422, "no jobs")
    problem(table(jobs="job_nope"), 404, "job_nope")
    problem(table(jobs=",".join("x" * 51)), 422, "at most 50")
    problem(service.api.post("/jobs", json=inline(where="a >")), 422, "ends too soon")


def test_each_outcome_gets_a_plot_and_a_collapsed_job_is_in_none(service, jobs):
    def pictures(*places):
        answer = service.api.get("/plots", params={"jobs": [jobs[at]["id"] for at in places]})
        return [each["src"] for each in BeautifulSoup(answer.text, "html.parser")("img")]

    assert [len(pictures(*places)) for places in ([0, 1], [0, 1, 2], [3])] == [1, 2, 0]
    problem(service.api.get("/plots", params={"jobs": "job_nope"}), 404, "job_nope")


def test_every_door_gives_the_same_table(service, table, tmp_path):
    expected = table(stars=True).text
    assert ivstack.table(ivstack.estimate(study(), SPECS), stars=True).to_markdown() == expected
    study().to_parquet(tmp_path / "data.parquet")
    (tmp_path / "first.json").write_text(json.dumps(SPECS[0]))
    (tmp_path / "rest.json").write_text(json.dumps(SPECS[1:]))
    for where in ([], [f"--url={service.url}"]):
        command = [*IVSTACK, "run", "data.parquet", "first.json", "rest.json", "--table=t.md"]
        done = subprocess.run(
            [*command, "--stars", *where], cwd=tmp_path, env=environment(), capture_output=True
        )
        assert (done.returncode, done.stderr) == (3, b"")
        assert b"Reduced form" in done.stdout
        assert (tmp_path / "t.md").read_text() == expected
        (tmp_path / "t.md").unlink()


def test_a_list_of_specs_runs_shared_fits_once(monkeypatch):
    fits, run_step = [], local.run_step

    def counted(tasks):
        fits.extend(task.nuisance.target for task in tasks if isinstance(task, Fit))
        return run_step(tasks)

    monkeypatch.setattr(local, "run_step", counted)
    specs = [{"formula": f"{outcome} ~ a + c | d ~ z"} for outcome in ("y", "d2")]
    both = ivstack.estimate(study(), specs, learners=["ridge"], folds=2)
    assert sorted(fits) == sorted(["y", "d2", "d", "z"] * 2)
    assert both[1] == ivstack.estimate(study(), **specs[1], learners=["ridge"], folds=2)
    fits.clear()
    with pytest.raises(ivstack.ProblemError, match=r"^Spec 2: .*'nope'"):
        ivstack.estimate(study(), [specs[0], {"formula": "nope ~ a | d ~ z"}])
    assert not fits


def test_jobs_that_are_fitted_together_keep_their_digits():
    frame = study().assign(e=lambda f: 1 * (f.z > 0), t=lambda f: 1 * (f.d > 0))
    specs = [
        {"formula": "y ~ a + c | d ~ z"},
        {"formula": "v ~ a + c | d ~ z", "derived": {"v": "1000 * y"}},
        {"formula": "v ~ a + c | d ~ z", "derived": {"v": "d2"}, "learners": EVERY_KIND},
        {"formula": "y ~ a + v | d ~ z", "derived": {"v": "c^2"}},
        {"formula": "y ~ a + v | d ~ z", "derived": {"v": "c^3"}},
        {"formula": "y ~ a + c | d ~ z", "weights": "w"},
        {"formula": "y ~ a + c | g | d ~ z"},
        {"formula": "d2 ~ a + c | g | d ~ z"},
        {"formula": "y ~ a + c | d ~ z", "model": "flexible_iv"},
        {"formula": "y ~ a | d ~ z + c", "model": "flexible_iv"},
        {"formula": "y ~ a + c | t ~ e", "model": "late"},
        {"formula": "d2 ~ a + c | b ~ e", "model": "late"},
    ]
    together = ivstack.estimate(frame, specs, folds=2)
    assert together == [ivstack.estimate(frame, spec, folds=2) for spec in specs]


def test_every_view_says_how_the_result_was_made_and_what_to_beware_of(tmp_path):
    frame = study(1000)
    design = {"weights": "w", "cluster": "g", "fixed_effects": "fold", "where": "c != 0", "by": "b"}
    rejected = run(
        frame.assign(y=frame.y + frame.z2), instruments=["z", "z2"], **design, repetitions=3
    )
    weak = run(frame, instruments="z3")
    spread = sorted(each.estimate for each in row(rejected).repetitions)
    said = [
        "1,000",
        "Weighted by w",
        "by g",
        "fold",
        "c != 0",
        f"to {spread[-1]:.2f}",
        "test rejects",
    ]
    for result, phrases in [(rejected, said), (weak, ["Anderson-Rubin set", "weak"])]:
        result.write_report(tmp_path / "report.html")
        assert (tmp_path / "report.html").read_text().count("<img") == 4 + bool(result.groups)
        views = [report(result.spec, result), result.to_csv()]
        for each in (result, ivstack.table([result])):
            views += [str(each), each._repr_html_(), each.to_markdown(), each.to_latex()]
        for view in views:
            plain = " ".join(view.replace("$", "").split())
            assert [phrase for phrase in phrases if phrase not in plain] == []
            assert "onstrained" not in plain.replace('"unconstrained"', "").replace(
                "unconstrained&", ""
            )
