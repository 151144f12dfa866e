"""A check of a spec is bounded in time and memory, and stops when its client leaves."""

import os
import time
from contextlib import closing
from functools import partial

import pytest

from ivstack_schemas.problem import ProblemError
from ivstack_service.checking import check_apart
from ivstack_service.isolation import Apart
from ivstack_worker.settings import Settings
from tests.generated_specs import cost
from tests.support import inline, problem, study

SEEDS = [*range(100), 584]
HELD = []


def test_no_generated_spec_is_costly_to_check():
    def watch(seconds, used):
        assert used < 500e6
        assert seconds < 60

    with closing(Apart()) as process:

        def run(seed):
            return process.run(partial(cost, seed), watch, AssertionError())

        found = {seed: run(seed) for seed in SEEDS}
        # A busy machine only adds time, so a spec is slow if it is so on every try.
        slow = [seed for seed, (seconds, _) in found.items() if seconds >= 2]
        assert not [seed for seed in slow if all(run(seed)[0] >= 2 for _ in range(3))]
    assert {ending for _, ending in found.values()} >= {"accepted", "limit_exceeded"}


def test_labels_cannot_be_doubled_for_ever(api):
    derived = {f"c{at}": f"C(c{at - 1}, c{at - 1})" for at in range(1, 31)} | {"c0": "g"}
    problem(api.post("/jobs", json=inline(derived=derived, controls=["c30"])), 422, "labels would")


def test_too_many_slopes_are_refused(api):
    names = [f"x{at}" for at in range(1100)]
    data = study(30).to_dict("list")
    data |= dict.fromkeys(names, data["a"])
    formula = f"y ~ C(b):({' + '.join(names)}) | d ~ z"
    problem(api.post("/jobs", json={"data": data, "formula": formula}), 422, "over 2,000 terms")


def greedy():
    held = []
    while len(held) < 200:
        held.append(b"x" * 10_000_000)


@pytest.mark.parametrize(
    ("work", "limits", "words"),
    [
        (partial(time.sleep, 600), {"max_check_seconds": 0.5}, "IVSTACK_MAX_CHECK_SECONDS"),
        (greedy, {}, "IVSTACK_MAX_CHECK_BYTES"),
    ],
)
def test_any_work_ends_at_the_limits_and_the_next_check_runs(work, limits, words):
    with pytest.raises(ProblemError, match=words):
        check_apart(work, 0, Settings(**limits), lambda: None)
    assert check_apart(partial(abs, -1), 0, Settings(), lambda: None) == 1


def keep(size):
    HELD.append(b"x" * size)
    return os.getpid()


def test_a_process_is_used_again_only_while_it_has_room():
    usual = Settings()
    first = check_apart(partial(keep, 0), 0, usual, lambda: None)
    assert check_apart(partial(keep, 0), 0, usual, lambda: None) == first
    # A large job may use more than a small one's limit, so it must not leave its process behind.
    check_apart(partial(keep, usual.max_check_bytes), 10**8, usual, lambda: None)
    assert check_apart(partial(keep, 0), 0, usual, lambda: None) != first


def test_a_check_stops_when_its_client_leaves(tmp_path):
    def require_wanted():
        if (tmp_path / "begun").exists():
            raise ProblemError("invalid_request", "The client hung up.")

    with pytest.raises(ProblemError, match="hung up"):
        check_apart(partial(endless, tmp_path / "begun"), 0, Settings(), require_wanted)
    (tmp_path / "begun").unlink()
    time.sleep(0.2)
    assert not (tmp_path / "begun").exists()


def endless(path):
    while True:
        path.touch()
        time.sleep(0.01)
