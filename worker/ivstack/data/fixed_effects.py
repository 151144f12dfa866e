"""Fixed effects: those that a spec lists, and the controls that must be treated as such.

A learner that is handed many dummies shrinks them, takes its other slopes from the differences
between their groups, and has never seen a level that lies wholly in the fold that it predicts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ivstack.numerics.arrays import Index, Mask, is_nested, renumber, sums
from ivstack.numerics.grouping import Grouping
from ivstack.thresholds import FEW_LEVELS, FEW_ROWS, FEW_UNITS, MANY_LEVELS


def large_categories(
    categories: Mapping[str, Index], dummies: Mapping[str, Index], clusters: Sequence[Index]
) -> Iterator[Grouping]:
    """Dummies that exclude each other count as one category."""
    candidates = [Grouping(name, level, "", (name,)) for name, level in categories.items()]
    for effect in [*candidates, *_families(dummies)]:
        levels, rows = effect.levels, len(effect.level)
        if levels > 2 and any(is_nested(effect.level, each) for each in clusters):
            yield replace(effect, reason="its levels lie within the clusters")
        elif levels > MANY_LEVELS:
            yield replace(effect, reason="it has many levels")
        elif levels > FEW_LEVELS and rows < FEW_ROWS * levels:
            yield replace(effect, reason="its levels have few rows")


def rare_levels(
    categories: Mapping[str, Index],
    dummies: Mapping[str, Index],
    clusters: Sequence[Index],
    effects: Sequence[Grouping],
) -> Iterator[Grouping]:
    """The levels of small categories, and the dummies, that one fold could well hold whole."""
    reason = f"fewer than {FEW_UNITS} {'clusters' if clusters else 'rows'} hold them"
    found = {}
    for name, level in {**categories, **dummies}.items():
        rare = units_in(level.astype(np.intp), clusters) < FEW_UNITS
        if rare.any():
            pooled = renumber(np.where(rare, np.arange(len(rare)) + 1, 0)[level])[1]
            if not any(e.intercept and is_nested(e.level, pooled) for e in effects):
                found[name] = pooled
    single = [Grouping(n, level, "", (n,)) for n, level in found.items() if n in categories]
    for effect in [*single, *_families({n: found[n] for n in found if n in dummies})]:
        yield replace(effect, reason=reason, whole=False)


def merged(effects: Sequence[Grouping]) -> list[Grouping]:
    """An effect's slopes join any other effect that has the same name, and so the same levels."""
    found: dict[str, Grouping] = {}
    for effect in sorted(effects, key=lambda each: not each.intercept):
        first = found.get(effect.name, effect)
        found[effect.name] = replace(first, slopes={**first.slopes, **effect.slopes})
    return list(found.values())


def singletons(effects: Sequence[Grouping]) -> Mask:
    """The rows that are alone in a level with an intercept, or come to be so as others go."""
    if not (levels := [effect.level for effect in effects if effect.intercept]):
        return np.zeros(len(effects[0].level), bool)
    starts = np.cumsum([0, *(each.max() + 1 for each in levels[:-1])])
    level, rows = np.array(levels) + starts[:, None], np.arange(len(levels[0]))
    counts, alone = np.bincount(level.ravel()), np.zeros(len(rows), bool)
    # The sum of a level's row numbers names its last row, so a long chain costs no rescans.
    totals = sums(level.ravel(), np.tile(rows, len(level)).astype(float))
    touched = np.arange(len(counts))
    while len(going := np.unique(totals[touched[counts[touched] == 1]]).astype(np.intp)):
        alone[going], touched = True, level[:, going].ravel()
        np.subtract.at(counts, touched, 1)
        np.subtract.at(totals, touched, np.tile(going, len(level)))
    return alone


def coefficients(effects: Sequence[Grouping], clusters: Sequence[Index]) -> int:
    """What the effects and the intercept add to K. As in fixest, one that is nested in a cluster
    adds only its slopes. Nor does a control count that an earlier or finer effect determines."""
    counted: list[Grouping] = []
    for effect in sorted((e for e in effects if e.intercept), key=lambda each: -each.levels):
        if not (effect.reason and any(is_nested(e.level, effect.level) for e in counted)):
            counted.append(effect)
    free = [e for e in counted if not any(is_nested(e.level, each) for each in clusters)]
    return 1 + sum(e.levels - 1 for e in free) + sum(e.levels * len(e.slopes) for e in effects)


def units_in(level: Index, clusters: Sequence[Index]) -> Index:
    """The number of clusters, or else of rows, that hold each level."""
    counts = [np.bincount(level)]
    for each in clusters:
        width = each.max() + 1
        counts.append(np.bincount(pd.unique(level * width + each) // width))
    return np.min(counts, axis=0)


def _families(dummies: Mapping[str, Index]) -> Iterator[Grouping]:
    families, held = list[list[str]](), list[int]()  # Each family's rows are the bits of a number.
    ones = {name: level == np.bincount(level).argmin() for name, level in dummies.items()}
    for name, own in ones.items():
        bits = int.from_bytes(np.packbits(own).tobytes())
        at = next((at for at, rows in enumerate(held) if not rows & bits), len(held))
        if at == len(held):
            families.append([])
            held.append(0)
        families[at].append(name)
        held[at] |= bits
    for names in families:
        codes = np.zeros(len(ones[names[0]]), np.intp)
        for code, name in enumerate(names, 1):
            codes[ones[name]] = code
        name = names[0] if len(names) == 1 else f"{names[0]} … {names[-1]}"
        yield Grouping(name, renumber(codes)[1], "", tuple(names))
