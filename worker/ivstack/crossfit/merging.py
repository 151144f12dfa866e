"""The steps of several plans as one list, in which equal tasks run once and like ones together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from ivstack.crossfit.keys import Keys
from ivstack.crossfit.plan import Fit, Plan, Task, batch


def merge(plans: Sequence[Plan]) -> tuple[list[list[Task]], dict[Task, Task]]:
    """The steps, and for each task the one in them whose output it has."""
    if len(plans) == 1 and not plans[0].permuted:
        return plans[0].steps, {}
    steps, first, stand_in = defaultdict[Hashable, list[Task]](list), dict[str, Task](), {}
    for plan in plans:
        keys = Keys(plan)
        for step in plan.steps:
            fits = [task for task in step if isinstance(task, Fit)]
            shared = (batch(fits[0]), frozenset(map(keys.setting, fits))) if fits else step[0]
            for task in step:
                stand_in[task] = first.setdefault(keys[task], task)
                if stand_in[task] is task:
                    steps[shared].append(task)
    return list(steps.values()), stand_in
