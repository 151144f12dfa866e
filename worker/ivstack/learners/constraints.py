"""Forbidden interactions, as pairs of controls and as the groups that trees may use."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import networkx as nx

from ivstack_schemas.spec import Spec

Pairs = frozenset[tuple[str, str]]
"""Each pair of names is sorted."""


def forbidden_pairs(sets: Iterable[Iterable[str]], among: Iterable[str]) -> Pairs:
    present = set(among)
    return frozenset(
        pair for names in sets for pair in combinations(sorted(present.intersection(names)), 2)
    )


def widest_pairs(spec: Spec) -> Pairs:
    """The forbidden pairs of the job's least constrained scenario."""
    sets = [] if spec.checks.unconstrained else spec.forbidden_interactions
    return forbidden_pairs(sets, spec.controls)


def may_meet(names: Iterable[str], forbidden: Pairs) -> bool:
    return forbidden.isdisjoint(combinations(sorted(set(names)), 2))


def allowed_groups(names: Sequence[str], forbidden: Pairs) -> Iterator[list[int]]:
    """The maximal sets of positions in `names` that hold no forbidden pair.

    These are the maximal cliques of the graph of allowed pairs. There are 2^k for k disjoint
    pairs, so they come lazily. Leaving out one column per group is not enough: with two
    forbidden pairs, each such group still holds the other pair.
    """
    position = {name: at for at, name in enumerate(names)}
    conflicts = nx.Graph(
        sorted((position[a], position[b]) for a, b in forbidden if {a, b} <= position.keys())
    )
    free = [at for at in range(len(names)) if at not in conflicts]
    for clique in nx.find_cliques(nx.complement(conflicts)) if conflicts else [[]]:
        yield sorted(free + clique)
