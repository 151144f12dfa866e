"""The page at `/`, in real Chromium."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness import Api, Serve
from tests.support import ENDLESS, OLS, SPEC, study

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=60_000)
KEYS = ["open-sesame", "another"]
ROLES = {"y": "outcome", "d": "treatment", "z": "instrument", "a": "control"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("page"), api_keys=",".join(KEYS)) as serve:
        yield serve


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def api(site):
    yield (api := Api(site.url, KEYS[0]))
    for kind in ("jobs", "datasets"):
        for each in api.get(f"/{kind}").json()["data"]:
            api.delete(f"/{kind}/{each['id']}")


@pytest.fixture
def visitor(browser, site, api):
    """At phone width. The test fails on a request to another site, and on any console error but
    the browser's own note of a status that the test lists in `refusals`."""
    page, errors = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.refusals = set()
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda r: r.url.startswith((site.url, "data:")) or errors.append(r.url))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(site.url)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.close()
    assert [e for e in errors if not any(f"status of {s}" in e for s in page.refusals)] == []


@pytest.fixture
def page(visitor):
    visitor.get_by_label("API key").fill(KEYS[0])
    visitor.keyboard.press("Enter")
    expect(visitor.locator("#example")).to_be_visible()
    return visitor


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def upload(page, content, name="study.csv"):
    text = content if isinstance(content, str) else content.to_csv(index=False)
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Upload a file").set_input_files(file)


def assign(page, roles):
    for column, role in roles.items():
        page.get_by_label(f"Role of {column}", exact=True).select_option(label=role)


def draft(page):
    return json.loads(page.get_by_label("The spec as JSON").input_value())


def verdict(page, status):
    heading = page.frame_locator("#report").get_by_role("heading", name=f"Verdict: {status}")
    expect(heading).to_be_visible()


def visit(page, id):
    page.evaluate("id => location.hash = `#/jobs/${id}`", id)


def saved(page, button):
    with page.expect_download() as download:
        click(page, button)
    return download.value.suggested_filename, download.value.path().read_text()


def test_from_upload_through_collapse_and_cure_to_the_report(page, api):
    frame, name = study(600), "<img src=x onerror=alert(1)> it's"
    frame["z"] = frame.b == frame.fold
    frame["d"] += 3 * frame.z
    upload(page, frame.rename(columns={"y": name}))
    assign(
        page,
        {name: "outcome", "d": "treatment", "z": "instrument", "b": "control", "fold": "control"},
    )
    page.get_by_label("Also run without the constraints").check()
    page.get_by_role("button", name="Run", exact=True).dblclick()
    verdict(page, "collapsed")
    assert len(api.get("/jobs").json()["data"]) == 1

    click(page, "Rerun, keeping apart b × fold")
    verdict(page, "identified")
    report = page.frame_locator("#report")
    expect(report.get_by_role("heading", name=name)).to_be_visible()
    assert report.locator("img").first.evaluate("image => image.naturalWidth") > 0
    assert report.locator(".scroll").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    filename, table = saved(page, "LaTeX")
    assert re.fullmatch(r"d_on_img_src\w+-\w{6}\.tex", filename)
    assert r"\toprule" in table

    curl = f"IVSTACK_API_KEY={KEYS[0]}; " + page.locator("#curl").text_content()
    assert curl.count(KEYS[0]) == 1
    answer = subprocess.run(["sh", "-c", curl], capture_output=True, text=True, check=True).stdout
    assert '"verdict":"identified"' in answer
    expect(page.locator("#jobs li")).to_have_count(3)

    page.reload()
    verdict(page, "identified")
    page.go_back()
    verdict(page, "collapsed")
    expect(page.locator("#pairs .chip")).to_have_count(0)


def test_a_whole_study_with_filters_derived_columns_subgroups_and_a_comparison(page, api):
    page.refusals.add(422)
    upload(page, study(800).assign(wage=lambda f: np.exp(f.y)))
    page.get_by_label("New name").fill("lw")
    page.get_by_label("Expression").fill("log(wage)")
    click(page, "Add the column")
    assign(
        page, {"lw": "outcome", "d": "treatment", "z": "instrument", "a": "control", "b": "control"}
    )
    assign(page, {"fold": "fixed effect"})
    for label, value in {"Cluster by": "g", "Weights": "w", "Subgroups": "b"}.items():
        page.get_by_role("combobox", name=label).select_option(value)
    click(page, "Forbid the pair")
    page.get_by_label("Keep only rows where").fill("c > -1 and")
    click(page, "Run")
    expect(page.get_by_role("group", name="Rows").get_by_role("alert")).to_contain_text("too soon")
    page.get_by_label("Keep only rows where").fill("c > -1")
    seen = draft(page)
    with page.expect_request(lambda request: request.method == "POST") as posted:
        click(page, "Run")
    assert posted.value.post_data_json == seen
    verdict(page, "identified")
    expect(page.frame_locator("#report").get_by_role("heading", name="By b")).to_be_visible()

    page.get_by_role("combobox", name="The question").select_option("plr")
    expect(page.locator("#job")).to_contain_text("has changed since")
    click(page, "Run")
    expect(page.locator("#design").get_by_role("alert")).to_contain_text("takes no 'instruments'")
    expect(page.locator("#job")).to_have_count(0)
    click(page, "Remove z")
    click(page, "Run")
    verdict(page, "identified")

    second, first = api.get("/jobs").json()["data"]
    assert first["spec"]["fixed_effects"] == ["fold"]
    for words in ["study.csv", "where c > -1", f"{first['effects'][0]['estimate']:.3g}"]:
        expect(page.locator("#jobs li").last).to_contain_text(words)
    for box in page.get_by_label("Compare d on lw").all()[::-1]:
        box.check()
    click(page, "Compare the ticked jobs")
    page.reload()
    expect(page.locator("#comparison circle")).to_have_count(2)
    expect(page.locator("#comparison table")).to_contain_text("Reduced form")
    page.get_by_label("Stars").check()
    filename, table = saved(page, "Markdown")
    assert filename.startswith("lw-2-jobs")
    assert table == api.get(f"/tables?jobs={first['id']},{second['id']}&stars=true").text


def test_data_sets_are_previewed_searched_reused_and_deleted(page, api, tmp_path):
    page.refusals |= {404, 422}
    wide = study().join(pd.DataFrame(np.arange(400 * 200).reshape(400, 200)).add_prefix("x"))
    wide.loc[:4, "c"] = None
    wide.to_stata(path := tmp_path / "wide.dta", write_index=False, variable_labels={"x7": "Rain"})
    page.get_by_label("Upload a file").set_input_files(path)
    assign(page, ROLES)
    assert page.locator("#design").bounding_box()["height"] < 2200
    expect(page.locator(".columns li").nth(8)).to_contain_text("5\u00a0missing")
    page.get_by_label("Search the columns").fill("rain")
    expect(page.locator(".columns li")).to_have_text(
        [re.compile("x7 Rain.*from 7 to 79807.*starts 7, 207")]
    )
    page.get_by_label("Search the columns").fill("x19")
    click(page, "Make these 11 controls")
    before = draft(page)

    upload(page, "a,b\n1,2\n3,4\n5", "broken.csv")
    expect(page.get_by_role("alert")).to_contain_text("truncated")
    assert draft(page) == before
    page.get_by_label("Upload a file").set_input_files(path)
    expect(page.locator(".datasets li")).to_have_count(2)
    assert draft(page) == before | {"dataset_id": api.get("/datasets").json()["data"][0]["id"]}

    click(page, "Use the census example")
    expect(page.locator("#dataset")).to_contain_text("census80")
    page.get_by_label("Upload a file").set_input_files(path)
    expect(page.locator("#dataset")).to_contain_text("wide.dta")
    assert list(draft(page)) == ["dataset_id"]
    page.get_by_role("button", name="Use wide.dta").last.click()
    assert draft(page)["dataset_id"] == before["dataset_id"]
    page.get_by_role("button", name="Delete wide.dta").last.click()
    expect(page.locator(".datasets li")).to_have_count(2)
    expect(page.locator("#design")).to_contain_text("are gone")


def test_a_reopened_job_shows_all_that_it_would_send(page, api):
    page.refusals.add(404)
    hidden = {"subset": {"b": [1]}, "learners": [{"kind": "ols", "degree": 2}]}
    job = api.run(SPEC | hidden | {"dataset_id": api.upload(study())})
    orphan = api.run(
        SPEC | {"dataset_id": api.upload(study()), "outcome": "d2", "learners": "auto"}
    )
    api.delete(f"/datasets/{orphan['spec']['dataset_id']}")
    page.get_by_role("link", name="d on y").click()
    verdict(page, "identified")
    expect(page.locator("#design")).to_contain_text('"degree":2')
    click(page, 'Remove subset: {"b":[1]}')
    page.get_by_text("The whole spec, as JSON").click()
    edited = draft(page) | {"learners": OLS, "controls": "a"}
    page.get_by_label("The spec as JSON").fill("{oops")
    click(page, "Run")
    expect(page.locator("#design").get_by_role("alert")).to_contain_text("no spec yet")
    page.get_by_label("The spec as JSON").fill(json.dumps(edited))
    expect(page.get_by_label("Role of c", exact=True)).to_have_value("")
    click(page, "Run")
    expect(page.locator("#jobs li")).to_have_count(3)
    spec = api.get("/jobs").json()["data"][0]["spec"]
    assert (spec["subset"], spec["controls"], spec["learners"][0]["degree"]) == ({}, ["a"], 1)

    visit(page, orphan["id"])
    expect(page.locator("#design")).to_contain_text("are gone")
    assert (draft(page)["outcome"], draft(page).get("learners")) == ("d2", None)
    visit(page, job["id"])
    verdict(page, "identified")
    upload(page, study())
    expect(page.locator("#job")).to_have_count(0)


def test_a_job_outlasts_a_failed_request_and_can_be_canceled_and_deleted(page, api):
    page.refusals |= {404, 500}
    spec = SPEC | {"dataset_id": api.upload(study()), "learners": ENDLESS}
    first, second = api.submit(spec), api.submit(spec)
    visit(page, first)
    expect(page.locator("#cancel")).to_be_visible()
    page.route(f"**/jobs/{first}", lambda route: route.fulfill(status=500), times=1)
    expect(page.locator("#status")).to_contain_text("Still trying")
    expect(page.locator("#status")).not_to_contain_text("Still trying")
    api.delete(f"/jobs/{first}")
    expect(page.locator("#status")).to_have_text("This job no longer exists.")

    visit(page, second)
    click(page, "Cancel")
    expect(page.locator("#status")).to_have_text("The job was canceled.")
    expect(page.locator("#job h2")).to_be_focused()
    click(page, "Delete the job")
    expect(page.locator("#jobs")).to_have_text("None yet.")
    expect(page.locator("#jobs-heading")).to_be_focused()


def test_keys_and_the_census_example_from_the_keyboard_alone(visitor):
    page = visitor
    page.refusals.add(401)

    def tab_to(id):
        for _ in range(90):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == id:
                return page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches #{id}")

    for typed, words in [("wrong", "does not know"), ("open–sesame", "plain letters")]:
        expect(page.get_by_label("API key")).to_be_focused()
        page.get_by_label("API key").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_label("API key").fill(f"“{KEYS[0]}” ")
    page.keyboard.press("Enter")
    expect(page.locator("#example")).to_be_visible()
    tab_to("example")
    expect(page.locator("#pairs")).to_contain_text("boy1st × boy2nd")
    tab_to("run")
    expect(page.frame_locator("#report").locator(".headline")).to_contain_text("-0.128")

    page.refusals.add(404)
    click(page, "Change the key")
    page.get_by_label("API key").fill(KEYS[1])
    page.keyboard.press("Enter")
    expect(page.locator("#jobs")).to_have_text("None yet.")
