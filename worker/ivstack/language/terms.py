"""The terms that a part of a formula stands for. Their meaning is that in R's fixest."""

from collections.abc import Iterable
from functools import reduce
from itertools import product
from typing import NamedTuple

from ivstack.data.columns import is_category
from ivstack.data.table import Column
from ivstack.language.derived import Derived
from ivstack.language.expressions import TRUTHS, check_call
from ivstack.language.syntax import Node, Source, branches, literal, quote, tokens, word
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import MAX_DERIVED, Value

_CATEGORY = ("C", "i", "factor", "as.factor")
_TESTS = ("comparison", "conjunction", "disjunction", "negation", "among", "outside")
MAX_FACTORS = 100_000
"""The limit on the factors in all the terms that are met on the way."""


class Factor(NamedTuple):
    name: str
    """A column's, or as it was written."""
    expression: str | None
    """None for a column."""
    kind: str = "number"
    """Or `logical`; `text`, which is a category by its type; or `category`, which is written so."""
    omitted: tuple[Value, ...] | None = None
    """Within i(), the levels that get no column."""
    slopes: tuple["Factor", ...] = ()
    intercept: bool = True
    """These two are for a fixed effect."""

    def __str__(self) -> str:
        return f"C({self.name})" if self.kind == "category" else self.name

    @property
    def code(self) -> str:
        return f"({self.expression})" if self.expression else quote(self.name, "`")

    @property
    def is_category(self) -> bool:
        return self.kind in ("text", "category")


Term = tuple[Factor, ...]
"""A product. With no factor, the intercept."""

_Terms = dict[frozenset[Factor], Term]


class Reader:
    def __init__(self, source: Source, known: Derived, categorical: Iterable[str]) -> None:
        self._source, self._known, self._categorical = source, known, {*categorical}
        self._short_truths = {"T", "F"}.difference(known.names)
        self._kinds, self._work = dict[str, str](), 0

    def check(self, node: Node) -> None:
        """Refuses unknown names, and what R would read in another way."""
        source, name = self._source, tokens(node)[0] if node.data == "call" else ""
        parts = branches(node)
        if name in ("min", "max"):
            reason = f"In R, {name}() is that of whole columns. For each row's, write p{name}()."
            raise source.refusal(node, reason)
        if name == "i":
            parts = [p for p in parts if tokens(p) not in (["ref"], ["c"])][:2]
        elif name and name not in _CATEGORY:
            check_call(source, node)
        for part in parts:
            if node.data == "comparison" and source.of(part) in self._short_truths:
                raise source.refusal(part, "Write TRUE or FALSE in full.")
            self.check(part)
        self._known.name_of(source, node)

    def regressors(self, node: Node) -> list[Term]:
        """R gives each level of a factor its own column, unless an earlier term holds the rest of
        the product. A logical is such a factor. So is a test, once any column is no number."""
        terms, holders = list(self._terms(node).values()), dict[Factor, set[int]]()
        plain = [term for term in terms if all(factor.omitted is None for factor in term)]
        tests = any(f.kind == "category" for term in plain for f in term) or any(
            self.factor(each).kind != "number" for each in self._columns_outside_i(node)
        )
        meant: dict[Term, Term] = {}
        for at, term in enumerate(plain := sorted(plain, key=len)):
            for factor in (f for f in term if term[1:] and f.kind != "number"):
                self._charge(node, len(term) + len(plain) // 20)
                rest = [each for each in term if each != factor]
                earlier = set.intersection(*(holders.get(each, set()) for each in rest))
                if factor.kind == "logical" and not earlier and (tests or not factor.expression):
                    whole = factor._replace(kind="text")
                    meant[term] = tuple(whole if f == factor else f for f in meant.get(term, term))
                elif factor.is_category and earlier:
                    self._require_margin(node, factor, rest, (plain[each] for each in earlier))
            for factor in term:
                holders.setdefault(factor, set()).add(at)
        return [meant.get(term, term) for term in terms]

    def effects(self, node: Node) -> list[Term]:
        return [term for term in self._terms(node, effects=True).values() if term]

    def _require_margin(
        self, node: Node, of: Factor, rest: list[Factor], wider: Iterable[Term]
    ) -> None:
        if not any(all(f in rest or f.is_category for f in term) for term in wider):
            margin = ":".join(map(str, rest))
            reason = (
                f"In R, {of}:{margin} would lose its first level here, since another term holds "
                f"{margin}. For every level, add the term {margin}. To leave one out, use i()."
            )
            raise self._source.refusal(node, reason)

    def _columns_outside_i(self, node: Node) -> Iterable[Node]:
        if node.data == "column":
            yield node
        elif not (node.data == "call" and tokens(node) == ["i"]):
            for part in branches(node):
                yield from self._columns_outside_i(part)

    def _terms(self, node: Node, effects: bool = False) -> _Terms:
        parts, refusal = branches(node), self._source.refusal
        if node.data == "terms":
            return self._sum(node, effects)
        if node.data in ("crossing", "interaction") or (effects and node.data == "raised"):
            each = [self._terms(part, effects) for part in parts]
            numeric = any(not f.is_category for own in each for term in own for f in term)
            if effects and (node.data == "crossing" or (node.data == "interaction" and numeric)):
                reason = "In fixest this multiplies the codes. Write a + b for both, or a^b for "
                raise refusal(node, f"{reason}their combination.")
            return self._product(node, each, node.data == "crossing")
        if node.data == "number":
            if tokens(node) != ["1"] and not (effects and tokens(node) == ["0"]):
                raise refusal(
                    node, "The intercept, 1, is always there, and no other number can be."
                )
            return _one()
        if node.data in ("sloped", "slopes_alone"):
            if not effects:
                raise refusal(node, "Put a[x] among the fixed effects, or write C(a):x here.")
            slopes = tuple(map(self.factor, parts[1:]))
            ((factor,),) = self._terms(parts[0], effects).values()
            return _one(factor._replace(slopes=slopes, intercept=node.data == "sloped"))
        if node.data == "raised" and parts[0].data == "terms" and parts[1].data == "number":
            return self._power(node)
        if node.data == "call" and tokens(node) == ["i"] and not effects:
            return _one(*self._indicators(node))
        factor = self.factor(node)
        if effects and factor.expression:  # In their names, ^ joins the parts.
            factor = factor._replace(name=factor.name.replace("^", "**"))
        return _one(factor)

    def _sum(self, node: Node, effects: bool) -> _Terms:
        found: _Terms = {}
        for sign, part in zip(["+", *tokens(node)], branches(node), strict=True):
            terms = self._terms(part, effects)
            if sign == "+":
                found |= {key: term for key, term in terms.items() if key not in found}
            elif frozenset() in terms:
                raise self._source.refusal(part, "The intercept cannot be removed.")
            elif not [found.pop(key) for key in terms if key in found]:
                reason = "A minus removes a term. To subtract, write I(a - b)."
                raise self._source.refusal(part, reason)
            self._charge(part, len(terms), len(found))
        return found

    def _product(self, node: Node, parts: list[_Terms], crossed: bool) -> _Terms:
        def meet(left: _Terms, right: _Terms) -> _Terms:
            work = sum(map(len, left)) * len(right) + sum(map(len, right)) * len(left)
            self._charge(node, work, len(left) * len(right))
            found = left | right if crossed else {}
            for a, b in product(left.values(), right.values()):
                found.setdefault(frozenset(a + b), tuple(dict.fromkeys(a + b)))
            return found

        return reduce(meet, parts)

    def _power(self, node: Node) -> _Terms:
        """Unlike R's lm, fixest takes (a + b)^2 as the square of a sum, which categories lack."""
        (base, power), written = branches(node), self._source.of(node)
        columns = map(self.factor, self._columns_outside_i(base))
        calls = [tokens(call)[0] in _CATEGORY for call in base.find_data("call")]
        if any(calls) or any(each.is_category for each in columns):
            if not isinstance(times := literal(power), int) or times < 1:
                raise self._source.refusal(power, "Categories can be crossed only 1 or more times.")
            terms = self._terms(base)
            return self._product(node, [terms] * min(times, len(terms)), crossed=True)
        return _one(Factor(" ".join(written.split()), written))

    def _indicators(self, node: Node) -> Term:
        """i(a, x, ref): a dummy, or a slope on x, for each level of a but those in ref."""
        named = {tokens(p)[0]: branches(p)[0] for p in branches(node) if p.data == "keyword"}
        loose = [part for part in branches(node) if part.data != "keyword"]
        places = ("factor_var", "var", "ref")
        given = (
            dict(zip((name for name in places if name not in named), loose, strict=False)) | named
        )
        if len(given) < len(branches(node)) or not {"factor_var"} <= {*given} <= {*places}:
            raise self._source.refusal(node, "Write i(a), i(a, x), or either with ref = a level.")
        first = self.factor(given["factor_var"])
        omitted = self._levels(given["ref"], first) if "ref" in given else ()
        others = [self.factor(given["var"])] if "var" in given else []
        for other in others:
            dated = not other.expression and self._known.read([other.name])[0][other.name].is_date
            if dated or (omitted and other.is_category):
                reason = "For two categories write C(a):C(b), and for slopes on a date i(a, 1 * x)."
                raise self._source.refusal(node, reason)
        return first._replace(kind="category", omitted=omitted), *others

    def _levels(self, node: Node, of: Factor) -> tuple[Value, ...]:
        found = []
        for part in branches(node) if node.data == "call" and tokens(node) == ["c"] else [node]:
            truth = part.data == "column" and of.kind == "logical"
            value = TRUTHS.get(word(part).lower()) if truth else literal(part)
            if value is None:
                raise self._source.refusal(part, 'Name the level, as in ref = 2005 or ref = "a".')
            found.append(value)
        return tuple(found)

    def factor(self, node: Node) -> Factor:
        parts, written = branches(node), self._source.of(node)
        call = tokens(node)[0] if node.data == "call" else ""
        if node.data == "raised" and parts[1].data != "number":
            reason = "Write a power as age^2 or I(a^b), and an interaction as a:b or a*b."
            raise self._source.refusal(node, reason)
        if call in _CATEGORY:
            if len(parts) > 1 or parts[0].data == "keyword":
                reason = "Write an interaction as C(a):b, and leave out a level by i(a, ref = 1)."
                raise self._source.refusal(node, reason)
            name = self._known.name_of(self._source, parts[0])
            inner = written.partition("(")[2][:-1].strip()
            return Factor(name or inner, None if name else inner, "category")
        if name := self._known.name_of(self._source, node):
            return Factor(name, None, self._kind(name))
        inner_node = parts[0] if call == "I" else node
        kind = "logical" if inner_node.data in _TESTS or call in ("isna", "notna") else "number"
        if name := self._known.name_of(self._source, inner_node):  # I() changes no type.
            kind = self._kind(name)
            written = quote(name, "`") if kind == "text" else written
        return Factor(" ".join(self._source.of(node).split()), written, kind)

    def _kind(self, name: str) -> str:
        if name not in self._kinds:
            column = self._known.read([name])[0][name]
            text = name in self._categorical or _is_text(column)
            self._kinds[name] = "text" if text else "logical" if column.facts.logical else "number"
        return self._kinds[name]

    def _charge(self, node: Node, work: int, terms: int = 0) -> None:
        self._work += work
        if terms > MAX_DERIVED or self._work > MAX_FACTORS:
            size = f"{MAX_DERIVED:,} terms" if terms > MAX_DERIVED else f"{MAX_FACTORS:,} factors"
            reason = f"It comes to over {size}. The learners make their own products."
            raise self._source.refusal(node, reason, "limit_exceeded")


def _is_text(column: Column) -> bool:
    """A column of doubtful codes is refused later, if its role makes that matter."""
    try:
        return is_category(column)
    except ProblemError:
        return True


def _one(*factors: Factor) -> _Terms:
    return {frozenset(factors): factors}
