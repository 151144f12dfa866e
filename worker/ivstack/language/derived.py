"""A table with the columns that a spec derives from it, and the rows that its filter keeps."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from ivstack.data.columns import usable
from ivstack.data.naming import matcher, repeated
from ivstack.data.table import Column, Table
from ivstack.language.expressions import TRUTHS, Evaluator
from ivstack.language.syntax import Node, Source, branches, tokens, word
from ivstack.numerics.arrays import Vector
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec

MAX_CHARACTERS = 100_000
"""The limit on all of a spec's expressions together."""

WHERE = ""
"""The filter's name among the derived columns, which none of them can have."""


class Derived:
    def __init__(self, table: Table, spec: Spec, limits: Limits) -> None:
        if twice := repeated(table.names):
            raise ProblemError(
                "duplicate_column", f"The data have more than one column named {quoted(twice)}."
            )
        self._table, self._spec, self._limits = table, spec, limits
        self.names = [*table.names, *sorted(spec.derived)]
        if twice := repeated(self.names):
            raise ProblemError(
                "duplicate_column",
                f"The data already have a column {quoted(twice)}. Give 'derived' another name.",
            )
        self._sources = {n: Source("derived", text, n) for n, text in spec.derived.items()}
        if spec.where:
            self._sources[WHERE] = Source("where", spec.where)
        if sum(len(source.text) for source in self._sources.values()) > MAX_CHARACTERS:
            raise ProblemError(
                "limit_exceeded", f"The expressions have over {MAX_CHARACTERS:,} characters in all."
            )
        self._trees = {name: branches(source.parse())[0] for name, source in self._sources.items()}
        self._match = matcher(self.names, "in the data set")
        self._truths = TRUTHS.keys() - {name.casefold() for name in self.names}
        self._inputs = {
            name: {
                found
                for node in tree.find_data("column")
                if (found := self.name_of(self._sources[name], node))
            }
            for name, tree in self._trees.items()
        }
        try:
            self._order = list(TopologicalSorter(self._inputs).static_order())
        except CycleError as cycle:
            names = quoted(cycle.args[1][1:])
            raise ProblemError(
                "bad_expression", f"Derived {names} would be made from itself."
            ) from None
        self.notes: list[str] = []
        """What the result must say about the columns that expressions have read."""

    def name_of(self, source: Source, node: Node) -> str | None:
        """The column that `node` is, if it is one."""
        if node.data != "column" or word(node).lower() in self._truths:
            return None
        try:
            return self._match("", [word(node)])[0]
        except ProblemError as error:
            raise source.refusal(node, error.detail, error.code) from None

    def origins(self, names: Iterable[str]) -> set[str]:
        """These columns, and all that they are made from."""
        found = new = set(names)
        while new := {each for name in new for each in self._inputs.get(name, ())} - found:
            found = found | new
        return found

    def stored(self, names: Iterable[str]) -> list[str]:
        """The data's own columns behind these and the filter."""
        needed = self.origins([*names, WHERE])
        return [name for name in self._table.names if name in needed]

    def read(self, names: Collection[str]) -> tuple[dict[str, Column], Vector | None]:
        """The columns, in the data's order, and the filter: 1, 0, or NaN where it is undefined."""
        columns = dict(self._table.read(self.stored(names) or [*self._table.names[:1]]))
        needed, kept = self.origins([*names, WHERE]), None
        order = [name for name in self._order if name in needed and name in self._trees]
        rows = len(next(iter(columns.values())).values)
        steps = sum(
            len(tokens(n)) or 1 for name in order for n in self._trees[name].iter_subtrees()
        )
        what = "steps in the expressions, counting each row"
        advice = "Make some of these columns in the file."
        self._limits.check("max_expression_steps", rows * steps, what, advice)
        for name in order:
            evaluator = self._evaluator(name, columns, rows)
            if name == WHERE:
                kept = evaluator.truth(self._trees[name])
            else:
                columns[name] = evaluator.column(self._trees[name], name)
            self.notes += evaluator.notes
        return {name: columns[name] for name in self.names if name in names}, kept

    def _evaluator(self, name: str, columns: Mapping[str, Column], rows: int) -> Evaluator:
        source = self._sources[name]
        for each in sorted(self._inputs[name]):
            self.notes += usable(columns[each])
        return Evaluator(
            source,
            lambda node: columns.get(self.name_of(source, node) or WHERE),
            rows,
            self._match("case_sensitive", self._spec.case_sensitive),
        )
