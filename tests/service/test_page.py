"""The page at `/`, in real Chromium."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness import Serve
from tests.support import study

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    """At phone width. The test fails on any console error or request to another site."""
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda r: r.url.startswith(("http://127.", "data:")) or errors.append(r))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        browser.close()
    assert errors == []


def test_from_upload_through_collapse_and_cure_to_the_report(page, service, tmp_path):
    frame, name = study(600), "<img src=x onerror=alert(1)> it's"
    frame["z"] = frame.b == frame.fold
    frame["d"] += 3 * frame.z
    frame.rename(columns={"y": name}).to_csv(tmp_path / "study.csv", index=False)
    page.goto(service.url)
    page.get_by_label("Upload a file").set_input_files(tmp_path / "study.csv")
    roles = {
        name: "outcome",
        "d": "treatment",
        "z": "instrument",
        "b": "control",
        "fold": "control",
    }
    for column, role in roles.items():
        page.get_by_label(f"Role of {column}", exact=True).select_option(label=role)
    page.get_by_role("button", name="Run", exact=True).click()
    report = page.frame_locator("#report")
    expect(report.get_by_role("heading", name="Verdict: collapsed")).to_be_visible()

    page.get_by_role("button", name="Rerun, keeping apart b × fold").click()
    expect(report.get_by_role("heading", name="Verdict: identified")).to_be_visible()
    expect(report.get_by_role("heading", name=name)).to_be_visible()
    assert report.locator("img").first.evaluate("image => image.naturalWidth") > 0
    with page.expect_download() as download:
        page.get_by_role("button", name="LaTeX").click()
    assert r"\toprule" in download.value.path().read_text()

    curl = page.locator("#curl").text_content()
    answer = subprocess.run(["sh", "-c", curl], capture_output=True, text=True, check=True).stdout
    assert '"verdict":"identified"' in answer

    page.reload()
    page.get_by_role("button", name=f"Open d on {name}: collapsed").click()
    expect(report.get_by_role("heading", name="Verdict: collapsed")).to_be_visible()


def test_a_key_and_the_census_example_from_the_keyboard_alone(page, tmp_path):
    def tab_to(id):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == id:
                return page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches #{id}")

    with Serve(tmp_path, api_keys="open-sesame") as serve:
        page.goto(serve.url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("open-sesame\n")
        expect(page.locator("#example")).to_be_visible()
        tab_to("example")
        expect(page.locator("#pairs")).to_contain_text("boy1st × boy2nd")
        assert "open-sesame" not in page.locator("#curl").text_content()
        tab_to("run")
        expect(page.frame_locator("#report").locator(".headline")).to_contain_text("-0.128")
