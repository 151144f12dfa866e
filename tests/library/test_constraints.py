import json
from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import ivstack
from ivstack.census import SPEC as CENSUS
from ivstack.data.cells import Control
from ivstack.learners import growing
from ivstack.learners.constraints import allowed_groups, forbidden_pairs
from ivstack.learners.polynomial.terms import Dictionary, monomials
from ivstack_schemas.learners import RandomForest, XGBoost
from tests.support import EVERY_KIND, QUICK, numbers, row, run, training_on

NAMES = list("abcef")
SETS = [[["a", "b"]], [["a", "b"], ["c", "e"]], [["a", "b"], ["b", "c"]], [["a", "c", "e"]]]


@pytest.fixture(scope="module")
def tempting():
    """Every pair of controls interacts, so any learner that may use a pair does."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.integers(4, size=(3000, 5)), columns=NAMES)
    signal = sum((frame[i] - 1) * (frame[j] - 1) for i, j in combinations(NAMES, 2))
    z, u, v = random.normal(size=(3, 3000))
    return frame.assign(z=signal + 3 * z, d=signal + 3 * z + u, y=signal + v)


def paths(node, above=()):
    if "leaf" in node:
        yield set(above)
    for child in node.get("children", []):
        yield from paths(child, (*above, NAMES[int(node["split"][1:])]))


@pytest.mark.parametrize("sets", SETS)
@pytest.mark.parametrize("learner", [XGBoost(rounds=40, learning_rate=0.3), RandomForest(trees=40)])
def test_tree_paths_hold_every_allowed_pair_and_no_forbidden_one(tempting, learner, sets):
    forbidden = forbidden_pairs(sets, NAMES)
    training = training_on(tempting, forbidden, controls=NAMES, categorical=["c"])
    booster, _ = growing.grow(training, learner, tempting.y.to_numpy())
    walked = [p for tree in booster.get_dump(dump_format="json") for p in paths(json.loads(tree))]
    met = {pair for path in walked for pair in combinations(sorted(path), 2)}
    assert met == set(combinations(NAMES, 2)) - forbidden


@pytest.mark.parametrize("sets", SETS)
def test_dictionary_holds_each_allowed_monomial_once(sets):
    terms = monomials([Control(name, 0) for name in NAMES], 3, forbidden_pairs(sets, NAMES))
    expected = [
        names
        for degree in (1, 2, 3)
        for names in combinations_with_replacement(NAMES, degree)
        if all(len(set(names) & set(each)) < 2 for each in sets)
    ]
    assert [tuple(NAMES[at] for at, _ in term) for term in terms] == expected


def test_dummies_have_no_powers_and_large_categories_no_products():
    columns = [Control("x", 0), Control("dummy", 2), Control("few", 3), Control("many", 300)]
    # x, dummy, 3 + 300 levels; x², x·dummy, 3 x·few, 3 dummy·few.
    assert len(Dictionary.of(columns, 2).terms) == 305 + 8


def test_groups_are_the_maximal_sets_with_no_forbidden_pair():
    groups = allowed_groups(NAMES, forbidden_pairs(SETS[1], NAMES))
    assert sorted(groups) == [[0, 2, 4], [0, 3, 4], [1, 2, 4], [1, 3, 4]]


def test_every_learner_reports_its_double_differences(tempting):
    result = run(
        tempting,
        controls=NAMES,
        categorical=["c"],
        forbidden_interactions=SETS[1],
        learners=EVERY_KIND,
        folds=2,
    )
    assert [check.pair for check in result.constraint_checks] == SETS[1] * (len(EVERY_KIND) + 1)
    assert max(check.max_double_difference for check in result.constraint_checks) < 1e-5


@pytest.mark.parametrize("learner", [EVERY_KIND[0], {"kind": "xgboost", "rounds": 5}])
def test_a_library_that_ignores_the_constraint_fails_the_job(tempting, monkeypatch, learner):
    monkeypatch.setattr(growing, "constraint_parameters", lambda names, forbidden: {})
    monkeypatch.setattr(
        "ivstack.learners.polynomial.terms.monomials", lambda c, d, _: monomials(c, d, frozenset())
    )
    with pytest.raises(ivstack.ProblemError, match="let 'a', 'b' interact"):
        run(tempting, controls=NAMES, forbidden_interactions=SETS[0], learners=[learner])


def test_reordering_the_controls_does_not_move_the_constraint(census):
    frame, spec = census.iloc[:20_000], CENSUS | {"learners": QUICK}
    expected = ivstack.estimate(frame, spec)
    listed_backwards = ivstack.estimate(frame, spec | {"controls": spec["controls"][::-1]})
    assert numbers(listed_backwards) == numbers(expected)
    stored_backwards = ivstack.estimate(frame.iloc[:, ::-1], spec)
    assert stored_backwards.verdict.status == "identified"
    assert row(stored_backwards).estimate == pytest.approx(row(expected).estimate, abs=1e-3)
