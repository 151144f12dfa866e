"""The design changes only when the user changes it, and what no longer fits stays, marked."""

import copy
import random

import pytest
from playwright.sync_api import expect

from tests.page.actions import (
    assign,
    choose,
    click,
    draft,
    hold,
    release,
    start,
    unfold,
    upload,
    verdict,
    visit,
)
from tests.support import SPEC, study

FULL = SPEC | {
    "derived": {"square": "c^2"},
    "where": "c > -2",
    "cluster": "g",
    "weights": "w",
    "by": "b",
    "forbidden_interactions": [["a", "c"]],
}


def test_a_file_that_lacks_a_control_changes_nothing_but_the_data(page, api):
    page.refusals.add(422)
    spec = start(page, api, study(), FULL)
    upload(page, study().drop(columns="c"), "less.csv")
    expect(page.locator("#dataset")).to_contain_text("less.csv")
    expect(page.locator("#design-heading")).to_be_focused()
    assert draft(page) | {"dataset_id": spec["dataset_id"]} == spec
    expect(page.locator("#misfits li")).to_have_count(4)
    expect(page.locator(".chip.misfit")).to_have_text(["c×", "a × c×"])
    click(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("'c'")
    click(page, "Undo")
    assert draft(page) == spec
    expect(page.locator("#misfits, [role=alert]")).to_have_count(0)


def test_a_role_menu_erases_nothing_on_its_way(page, api):
    spec = start(page, api, study(), FULL)
    page.get_by_label("Role of z2", exact=True).focus()
    for _ in range(4):
        page.keyboard.press("ArrowDown")
    assert draft(page) == spec | {"controls": [*spec["controls"], "z2"]}
    page.keyboard.press("Control+z")
    assign(page, {"c": "instrument"})
    expect(page.locator("#misfits")).to_contain_text("c is not a control")
    page.get_by_label("Role of z2", exact=True).blur()
    assign(page, {"c": "control"})
    assert draft(page) == spec


def test_late_answers_undo_no_edit_and_move_no_one(page, api):
    page.refusals.add(404)
    other = api.run(SPEC | {"dataset_id": api.upload(study()), "outcome": "d2"})
    spec, held = start(page, api, study(), FULL), hold(page, "**/{datasets,jobs}")
    upload(page, study(), "late.csv")
    choose(page, {"Weights": ""})
    release(page, held)
    expect(page.locator("#dataset")).to_contain_text("late.csv")
    assert draft(page).keys() == spec.keys() - {"weights"}

    click(page, "Run")
    expect(page.locator("#sending")).to_have_text("Checking the design…")
    choose(page, {"Subgroups": ""})
    release(page, held)
    expect(page.locator("#job")).to_contain_text("has changed since")
    assert "by" not in draft(page)
    click(page, "Go back to this job's design")
    assert draft(page)["by"] == "b"

    for begin in (lambda: click(page, "Run"), lambda: upload(page, study(), "later.csv")):
        begin()
        visit(page, other["id"])
        expect(page.locator("#job h2")).to_contain_text("d on d2")
        release(page, held)
        expect(page.locator("#sending")).to_have_text("")
        expect(page.get_by_text("Reading later.csv")).to_have_count(0)
        assert page.url.endswith(other["id"])
        assert draft(page)["dataset_id"] == other["spec"]["dataset_id"]
        page.go_back()
        expect(page.locator("#job h2")).to_contain_text("d on y")


def test_what_is_typed_but_not_added_is_kept_and_stops_the_run(page, api):
    spec = start(page, api, study(), FULL | {"derived": {"a": "2 * c"}})
    held = hold(page, "**/jobs")
    click(page, "Remove the derived column a")
    assert draft(page) == {name: value for name, value in spec.items() if name != "derived"}
    page.get_by_label("Expression").fill("log(w)")
    choose(page, {"This control": "b"})
    page.reload()
    expect(page.get_by_text("not added yet")).to_have_count(2)
    for waiting in ("New name", "This control"):
        click(page, "Run")
        expect(page.get_by_label(waiting)).to_be_focused()
        page.get_by_role("button", name="Clear").first.click()
    unfold(page)
    page.get_by_label("The spec as JSON").fill(broken := '{"outcome": "d2",')
    expect(page.get_by_label("Role of c", exact=True)).to_be_disabled()
    click(page, "Run")
    page.reload()
    expect(page.get_by_label("The spec as JSON")).to_have_value(broken)
    click(page, "Discard this text")
    assert (draft(page)["outcome"], held) == ("y", [])


def test_the_cure_keeps_later_edits(page, api):
    frame = study(600).assign(z=lambda f: f.b == f.fold, d=lambda f: f.d + 3 * (f.b == f.fold))
    start(page, api, frame, SPEC | {"controls": ["b", "fold"]})
    click(page, "Run")
    verdict(page, "collapsed")
    choose(page, {"Weights": "w"})
    click(page, "Rerun, keeping apart b × fold")
    verdict(page, "identified")
    assert api.get("/jobs").json()["data"][0]["spec"]["weights"] == "w"


def test_markers_of_missing_values_and_a_letter(page, api):
    page.refusals.add(422)
    upload(page, study(40).assign(c=[-99, "N/A", "not known", *range(37)]))
    page.get_by_text("in another way").click()
    page.get_by_label("Missing values").fill("-99, N/A, not known")
    click(page, "Read it again")
    expect(page.locator("#dataset")).to_contain_text("missing: -99, N/A, not known")
    expect(page.locator(".columns li").nth(8)).to_contain_text("3\u00a0missing")
    assert len(set(page.locator(".datasets .grow").all_inner_texts())) == 2
    before = draft(page)
    upload(page, "Dear Ann, hello\nThank you, it came today\nBest wishes, Tom\n", "letter.txt")
    expect(page.get_by_role("alert")).to_contain_text("does not look like a table")
    assert draft(page) == before


def test_like_jobs_show_what_differs(page, api):
    spec = SPEC | {"dataset_id": api.upload(study()), "controls": ["a", "b", "c", "v"]}
    for changes in ({}, {"derived": {"v": "w^2"}}, {"controls": ["a", "b", "c", "z2"]}):
        api.run(spec | {"derived": {"v": "log(w)"}} | changes)
    lines = page.locator("#jobs .differs")
    expect(lines).to_contain_text(["control z2", "v = w^2", "v = log(w)"])


@pytest.mark.parametrize(
    ("changes", "section", "words"),
    [
        ({"weights": "a"}, "rows", "weights cannot be negative"),
        ({"cluster": "b"}, "errors", "Too few clusters"),
        ({"folds": 1}, "fitting", "“Folds”"),
        ({"where": "a > 0 && c > 0"}, "rows", "Write one &"),
        ({"where": "g == \u201c1\u201d"}, "rows", "Use straight quotes"),
        ({"derived": {"v": "a != ."}}, "derived", "notna(x)"),
        ({"model": "rd", "instruments": []}, "question", "needs “Running variable”"),
        ({"dataset_id": "ds_gone"}, "design", "Upload them again"),
    ],
)
def test_a_refusal_stands_by_its_field_in_the_words_of_the_form(page, api, changes, section, words):
    page.refusals |= {404, 422}
    start(page, api, study(), SPEC | changes)
    click(page, "Run")
    expect(
        page.locator(f"[data-section={section}], #{section}").get_by_role("alert")
    ).to_contain_text(words)


LISTS = {"treatment": "treatments", "instrument": "instruments", "control": "controls"}
MENUS = {"Weights": "weights", "Subgroups": "by", "Fold column": "fold_column"}


class Editor:
    """Makes edits on the page, and the same ones in its own copy of the spec."""

    def __init__(self, page, spec, datasets, seed):
        self.page, self.datasets, self.random = page, datasets, random.Random(seed)
        self.spec, self.past = spec, []

    def role(self):
        name = self.random.choice(["a", "b", "d", "y", "z", "z2"])
        menu = self.page.get_by_label(f"Role of {name}", exact=True)
        former = menu.input_value()
        offered = menu.locator("option").evaluate_all("all => all.map(o => o.value)")
        role = self.random.choice(
            [r for r in ["", "outcome", *LISTS.values()] if r in offered and r != former]
        )
        menu.focus()
        for passed in offered[: offered.index(role) + 1]:
            menu.select_option(passed)
        if former:
            self.spec[former] = (
                None if former == "outcome" else [n for n in self.spec[former] if n != name]
            )
        if role:
            self.spec[role] = name if role == "outcome" else [*self.spec.get(role, []), name]

    def menu(self):
        label, field = self.random.choice(list(MENUS.items()))
        self.spec[field] = self.random.choice(
            [n for n in ["", "w", "b", "g"] if n != self.spec.get(field, "")]
        )
        choose(self.page, {label: self.spec[field]})

    def model(self):
        self.spec["model"] = self.random.choice(
            [m for m in ["pliv", "plr", "ate", "rd", "did"] if m != self.spec.get("model", "pliv")]
        )
        choose(self.page, {"The question": self.spec["model"]})

    def text(self):
        label, field, value = self.random.choice(
            [
                ("Keep only rows where", "where", f"c > {self.random.random():.3f}"),
                ("Seed", "seed", self.random.randrange(10**6)),
            ]
        )
        self.page.get_by_label(label).fill(str(value))
        self.spec[field] = value

    def derived(self):
        name = f"v{self.random.randrange(3)}"
        if self.spec.setdefault("derived", {}).pop(name, None):
            return click(self.page, f"Remove the derived column {name}")
        self.page.get_by_label("New name").fill(name)
        self.page.get_by_label("Expression").fill(self.spec["derived"].setdefault(name, "log(w)"))
        return click(self.page, "Add the column")

    def data(self):
        (name,) = (name for name, id in self.datasets.items() if id != self.spec["dataset_id"])
        click(self.page, f"Use {name}")
        expect(self.page.locator("#dataset")).to_contain_text(name)
        self.spec["dataset_id"] = self.datasets[name]

    def edit(self):
        if self.past and self.random.random() < 0.15:
            click(self.page, "Undo")
            self.spec = self.past.pop()
            expect(self.page.locator("#dataset")).to_contain_text(self.spec["dataset_id"][-4:])
            return
        self.past.append(copy.deepcopy(self.spec))
        self.page.locator("#design-heading").focus()
        self.random.choice(
            [self.role] * 3 + [self.menu, self.model, self.text, self.derived, self.data]
        )()
        self.spec = {name: value for name, value in self.spec.items() if value or value == 0}


@pytest.mark.parametrize("seed", [0, 1])
def test_random_edits_change_only_their_own_part_and_what_is_shown_is_sent(page, api, seed):
    page.refusals.add(422)
    datasets = {}
    for name, frame in {"whole.csv": study(), "less.csv": study().drop(columns="c")}.items():
        upload(page, frame, name)
        expect(page.locator("#dataset")).to_contain_text(name)
        datasets[name] = draft(page)["dataset_id"]
    editor = Editor(
        page,
        start(page, api, study(), copy.deepcopy(FULL) | {"dataset_id": datasets["whole.csv"]}),
        datasets,
        seed,
    )
    refusal = {"status": 422, "json": {"detail": "Not now."}}
    page.route("**/jobs", lambda route: route.fulfill(**refusal))
    for number in range(40):
        shown = page.get_by_role("combobox", name="The question").input_value()
        assert shown == editor.spec.get("model", "pliv")
        editor.edit()
        assert draft(page) == editor.spec
        for field in LISTS.values():
            chips = page.locator(f"[data-role={field}] .chip").all_inner_texts()
            assert [chip.rstrip("× ") for chip in chips] == editor.spec.get(field, [])
        for label, field in MENUS.items():
            assert page.get_by_role("combobox", name=label).input_value() == editor.spec.get(
                field, ""
            )
        if number % 4 == 0:
            with page.expect_request("**/jobs") as sent:
                click(page, "Run")
            assert sent.value.post_data_json == editor.spec
            expect(page.get_by_role("alert")).to_have_text("Not now.")
