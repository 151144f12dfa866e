"""A table with the columns that a spec derives from it, and the rows that its filter keeps."""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from ivstack.data.columns import usable
from ivstack.data.finding import Finder
from ivstack.data.naming import matcher, repeated
from ivstack.data.table import Column, Table
from ivstack.language.expressions import TRUTHS, Evaluator
from ivstack.language.syntax import Node, Source, branches, tokens, word
from ivstack.numerics.arrays import Vector
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError, quoted
from ivstack_schemas.spec import Spec

MAX_CHARACTERS, MAX_TOKENS = 100_000, 30_000
"""The limits on all of a spec's expressions together."""

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[\w.]+|[^\s()]""")

MAX_COMBINED = 200
"""The limit on the categories that they combine, which takes far longer than arithmetic."""

WHERE = ""
"""The filter's name among the derived columns, which none of them can have."""


class Derived:
    def __init__(self, table: Table, spec: Spec, limits: Limits) -> None:
        if twice := repeated(table.names):
            raise ProblemError(
                "duplicate_column", f"The data have more than one column named {quoted(twice)}."
            )
        self._table, self._limits = table, limits
        self.names = [*table.names, *sorted(spec.derived)]
        if twice := repeated(self.names):
            raise ProblemError(
                "duplicate_column",
                f"The data already have a column {quoted(twice)}. Give 'derived' another name.",
            )
        self._sources = {n: Source("derived", text, n) for n, text in spec.derived.items()}
        if spec.where:
            self._sources[WHERE] = Source("where", spec.where)
        texts = [source.text for source in self._sources.values()]
        if (
            sum(map(len, texts)) > MAX_CHARACTERS
            or sum(map(len, map(_TOKEN.findall, texts))) > MAX_TOKENS
        ):
            size = f"{MAX_CHARACTERS:,} characters, or {MAX_TOKENS:,} names, numbers and signs,"
            raise ProblemError("limit_exceeded", f"The expressions have over {size} in all.")
        self._trees = {name: branches(source.parse())[0] for name, source in self._sources.items()}
        self._match = matcher(self.names, "in the data set")
        self._truths = TRUTHS.keys() - {name.casefold() for name in self.names}
        self._inputs = {n: self._names_in(self._sources[n], t) for n, t in self._trees.items()}
        self._case_sensitive = self._match("case_sensitive", spec.case_sensitive)
        self._place = {name: at for at, name in enumerate(self.names)}.__getitem__
        self._columns, self._steps, self._combined = dict[str, Column](), 0, 0
        self._finders: dict[object, Finder] = {}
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
            found |= new
        return found

    def stored(self, names: Iterable[str]) -> list[str]:
        """The data's own columns behind these and the filter."""
        needed = self.origins([*names, WHERE])
        return [name for name in self._table.names if name in needed]

    def read(self, names: Collection[str]) -> tuple[dict[str, Column], Vector | None]:
        """The columns, in the data's order, and the filter: 1, 0, or NaN where it is undefined.
        Each is worked out once."""
        if new := self.origins({*names, WHERE} - self._columns.keys()) - self._columns.keys():
            stored = [name for name in self._table.names if name in new]
            self._columns |= self._table.read(stored or [*self._table.names[: not self._columns]])
            order = [name for name in self._order if name in new and name in self._trees]
            self._charge([self._trees[name] for name in order])
            for name in order:
                self._columns[name] = self._evaluate(self._sources[name], self._trees[name])
            self._columns.setdefault(WHERE, Column(pd.Series()))
        kept = self._columns[WHERE].values.to_numpy() if WHERE in self._trees else None
        return {name: self._columns[name] for name in sorted(names, key=self._place)}, kept

    def column_of(self, source: Source) -> Column:
        """That of an expression which the spec does not hold."""
        tree = branches(source.parse())[0]
        self.read(self._names_in(source, tree))
        self._charge([tree])
        return self._evaluate(source, tree)

    def _names_in(self, source: Source, tree: Node) -> set[str]:
        return {name for node in tree.find_data("column") if (name := self.name_of(source, node))}

    def _charge(self, trees: list[Node]) -> None:
        nodes = [node for tree in trees for node in tree.iter_subtrees()]
        self._steps += sum(len(tokens(node)) or 1 for node in nodes)
        what = "steps in the expressions, counting each row"
        advice = "Make some of these columns in the file."
        self._limits.check("max_expression_steps", self._rows * self._steps, what, advice)
        self._combined += sum(len(branches(n)) for n in nodes if tokens(n) == ["C"])
        if self._combined > MAX_COMBINED:
            detail = f"The expressions combine over {MAX_COMBINED} categories in all. {advice}"
            raise ProblemError("limit_exceeded", detail)

    @property
    def _rows(self) -> int:
        return len(next(iter(self._columns.values())).values)

    def _evaluate(self, source: Source, tree: Node) -> Column:
        for each in sorted(self._names_in(source, tree)):
            self.notes += usable(self._columns[each])

        def column(node: Node) -> Column | None:
            return self._columns[name] if (name := self.name_of(source, node)) else None

        evaluator = Evaluator(source, column, self._rows, self._case_sensitive, self._finders)
        if source.field == "where":
            found = Column(pd.Series(evaluator.truth(tree)))
        else:
            found = evaluator.column(tree, source.name)
        self.notes += evaluator.notes
        return found
