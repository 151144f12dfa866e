"""What follows from the variables that a derived column is made from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from ivstack.language.derived import Derived
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import MAX_SETS, Absorbed, Spec

MAX_PAIRS = 50_000


def follow_constraints(
    sets: Sequence[list[str]], controls: Sequence[str], effects: Sequence[str], derived: Derived
) -> list[list[str]]:
    """The forbidden sets among the controls: a member stands for all that is made from it."""
    if sum(len(names) * (len(names) - 1) // 2 for names in sets) > MAX_PAIRS:
        detail = f"'forbidden_interactions' holds over {MAX_PAIRS:,} pairs. Use smaller sets."
        raise ProblemError("limit_exceeded", detail, field="forbidden_interactions")
    heirs, is_control = defaultdict[str, list[str]](list), set(controls)
    for term in dict.fromkeys([*controls, *effects] if sets else []):
        for name in derived.origins(Absorbed.of(term, derived.names).columns):
            heirs[name].append(term)
    found = [own for names in sets if len(own := [n for n in names if n in is_control]) > 1]
    covered = {frozenset(pair) for names in found for pair in combinations(names, 2)}
    for names in sets:
        for a, b in combinations(names, 2):
            for first, second in product(heirs[a], heirs[b]):
                if first == second:
                    _refuse_product(first, a, b, derived)
                elif {first, second} <= is_control and frozenset((first, second)) not in covered:
                    covered.add(frozenset((first, second)))
                    found.append([first, second])
                if len(found) > MAX_SETS:
                    raise ProblemError(
                        "limit_exceeded",
                        f"'forbidden_interactions' comes to over {MAX_SETS:,} sets of terms. "
                        "Drop some terms; the learners make their own powers and products.",
                    )
    return found


def _refuse_product(term: str, a: str, b: str, derived: Derived) -> None:
    if a not in derived.origins([b]) and b not in derived.origins([a]):
        raise ProblemError(
            "conflicting_roles",
            f"'{term}' is made from both '{a}' and '{b}', which 'forbidden_interactions' keeps "
            "apart. Remove that control or fixed effect, or the constraint.",
            field="forbidden_interactions",
        )


def powers_of_sums(spec: Spec) -> Iterator[str]:
    for name in spec.derived:
        if re.fullmatch(r"\(.*\+.*\) ?(\^|\*\*) ?\d+", name):
            yield (
                f"As in fixest, '{name}' is one column, a power of the sum. For each term and "
                "their products, as in R's lm, write (a + b)*(a + b)."
            )


def endogenous_controls(spec: Spec, derived: Derived) -> Iterator[str]:
    for control in (name for name in spec.controls if name in spec.derived):
        for name in derived.origins([control]).intersection([spec.outcome, *spec.treatments]):
            yield (
                f"The control '{control}' is made from '{name}', yet is held fixed and taken as "
                "exogenous. If it is part of the effect, make it a treatment."
            )
