"""A formula in fixest's order, rewritten as the spec's role fields and derived columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product

from ivstack.data.columns import as_codes, as_labels, is_category
from ivstack.data.naming import unused
from ivstack.data.table import Table
from ivstack.language.derived import Derived
from ivstack.language.expressions import check_call
from ivstack.language.syntax import Node, Source, branches, quote, tokens
from ivstack.models.base import Model
from ivstack.thresholds import FEW_LEVELS
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import MAX_DERIVED, Absorbed, Spec
from ivstack_schemas.validation import parse

_CATEGORY = ("C", "i", "factor", "as.factor")


@dataclass(frozen=True)
class _Factor:
    name: str
    """A column's, or as it was written."""
    expression: str | None = field(compare=False)
    """None for a column."""
    categorical: bool = False
    slopes: tuple[str, ...] = ()
    intercept: bool = True
    """These two are for a fixed effect."""

    def __str__(self) -> str:
        return f"C({self.name})" if self.categorical else self.name

    @property
    def code(self) -> str:
        return f"({self.expression})" if self.expression else quote(self.name, "`")


_Term = tuple[_Factor, ...]
"""A product. With no factor, the intercept."""


def expand_formula(spec: Spec, table: Table, limits: Limits, model: type[Model]) -> Spec:
    if not spec.formula:
        return spec
    formula = _Formula(spec, table, limits)
    fields = formula.roles(model) | {"derived": formula.derived, "formula": None}
    fields["categorical"] = list(dict.fromkeys(formula.categorical))
    return parse(Spec, spec.model_dump(exclude={"data"}) | fields)


class _Formula:
    def __init__(self, spec: Spec, table: Table, limits: Limits) -> None:
        self._spec, self._source = spec, Source("formula", str(spec.formula))
        self._table, self._limits, self._known = table, limits, Derived(table, spec, limits)
        self._taken = set(self._known.names)
        self._plain: set[str] = set()
        self._is_text: dict[str, bool] = {}
        self.derived, self.categorical = dict(spec.derived), list(spec.categorical)

    def roles(self, model: type[Model]) -> dict[str, object]:
        spec, refusal = self._spec, self._source.refusal
        tree = self._source.parse("formula")
        for call in tree.find_data("call"):
            if tokens(call)[0] not in _CATEGORY:
                check_call(self._source, call)
        for column in tree.find_data("column"):
            self._known.name_of(self._source, column)
        left, right, *rest = branches(tree)
        later = [branches(part) for part in rest]
        stage = later.pop() if later and len(later[-1]) == 2 else []
        if len(later) > 1 or (later and len(later[0]) == 2):
            order = "outcome ~ controls | fixed effects | treatments ~ instruments"
            raise refusal(rest[-1], f"The parts must be, in this order: {order}.")
        outcome, controls, *iv = (self._terms(node) for node in [left, right, *stage])
        if len(outcome) != 1 or not outcome[0]:
            raise refusal(left, "A job has one outcome. Make a spec for each, or sum them in I().")
        if iv and spec.treatments:
            raise refusal(stage[0], "The formula names the treatments, so leave 'treatments' out.")
        if not iv and model.source == "instrument":
            reason = "End it with | treatment ~ instrument, or use a model with none, like 'plr'."
            raise refusal(len(self._source.text), f"'{spec.model}' needs instruments. {reason}")
        alone = (term[0] for terms in [controls, *iv] for term in terms if len(term) == 1)
        self._plain = {factor.name for factor in alone if not factor.categorical}
        entries = self._terms(later[0][0], effects=True) if later else []
        effects = spec.fixed_effects + [self._effect(term) for term in entries if term]
        held = controls[not (iv or spec.treatments) :] if model.absorbs_slopes else []
        absorbed = {term: entry for term in held if (entry := self._slope(term, effects))}
        exogenous = self._names([term for term in controls if term not in absorbed], controls)
        # The learners may still bend a number on which the slopes are.
        bent = (name for entry in absorbed.values() for name in entry.slopes if name not in effects)
        exogenous = list(dict.fromkeys([*exogenous, *bent]))
        if iv:
            treatments, instruments = (self._names(terms, controls + terms) for terms in iv)
            instruments = [name for name in instruments if name not in exogenous] or instruments
        else:
            treatments, instruments = spec.treatments or exogenous[:1], []
            exogenous = [name for name in exogenous if name not in treatments]
        return {
            "outcome": self._names(outcome, [])[0],
            "treatments": treatments,
            "instruments": instruments,
            "controls": exogenous,
            "fixed_effects": effects + list(map(str, absorbed.values())),
        }

    def _effect(self, term: _Term) -> str:
        slopes = [name for factor in term for name in factor.slopes]
        return str(Absorbed(list(map(self._column, term)), slopes, all(f.intercept for f in term)))

    def _slope(self, term: _Term, effects: list[str]) -> Absorbed | None:
        """A slope for each level as a fixed effect, if learners could not be trusted with them."""
        categories, numbers = self._split(term)
        if not (categories and numbers):
            return None
        name = self._category(categories)
        if name in [*effects, *self._spec.cluster_names] or len(self._levels(name)) > FEW_LEVELS:
            return Absorbed([name], [self._slope_column(numbers)], intercept=False)
        return None

    def _slope_column(self, numbers: _Term) -> str:
        """Its name has none of the signs that set the slopes of a fixed effect apart."""
        written = ":".join(map(str, numbers))
        name = written.translate(str.maketrans("[],", "();"))
        if name == written and not numbers[1:]:
            return self._column(numbers[0])
        return self._define(name, " * ".join(factor.code for factor in numbers))

    def _split(self, term: _Term) -> tuple[list[_Factor], _Term]:
        """Its categories and its numbers."""
        categories = [f for f in term if f.categorical or (term[1:] and self._is_category(f))]
        return categories, tuple(factor for factor in term if factor not in categories)

    def _terms(self, node: Node, effects: bool = False) -> list[_Term]:
        parts, refusal = branches(node), self._source.refusal
        if node.data == "terms":
            found = self._terms(parts[0], effects)
            for sign, part in zip(tokens(node), parts[1:], strict=True):
                terms = self._terms(part, effects)
                if sign == "-" and () in terms:
                    raise refusal(part, "The intercept cannot be removed.")
                gone = set(map(frozenset, terms if sign == "-" else []))
                if gone and gone.isdisjoint(map(frozenset, found)):
                    raise refusal(part, "A minus removes a term. To subtract, write I(a - b).")
                found = [t for t in self._distinct(part, found + terms) if frozenset(t) not in gone]
            return found
        if node.data in ("crossing", "interaction") or (effects and node.data == "raised"):

            def meet(left: list[_Term], right: list[_Term]) -> list[_Term]:
                self._check_size(node, len(left) * len(right))
                both = [tuple(dict.fromkeys(a + b)) for a, b in product(left, right)]
                return self._distinct(node, (left + right) * (node.data == "crossing") + both)

            return reduce(meet, (self._terms(part, effects) for part in parts))
        if node.data == "number":
            if tokens(node) != ["1"] and not (effects and tokens(node) == ["0"]):
                raise refusal(
                    node, "The intercept, 1, is always there, and no other number can be."
                )
            return [()]
        if node.data in ("sloped", "slopes_alone"):
            if not effects:
                raise refusal(node, "Put a[x] among the fixed effects, or write C(a):x here.")
            slopes = tuple(self._slope_column((self._factor(part),)) for part in parts[1:])
            ((factor,),) = self._terms(parts[0], effects)
            return [(replace(factor, slopes=slopes, intercept=node.data == "sloped"),)]
        factor = self._factor(node)
        if effects and factor.expression:  # In their names, ^ joins the parts.
            factor = replace(factor, name=factor.name.replace("^", "**"))
        return [(factor,)]

    def _factor(self, node: Node) -> _Factor:
        parts, written = branches(node), self._source.of(node)
        if node.data == "raised" and (parts[0].data == "terms" or parts[1].data != "number"):
            reason = "Write a power as age^2 or I((a + b)^2), and an interaction as a:b or a*b."
            raise self._source.refusal(node, reason)
        if node.data == "call" and tokens(node)[0] in _CATEGORY:
            if len(parts) > 1:
                raise self._source.refusal(node, "Write an interaction as C(a):b or C(a):C(b).")
            name = self._known.name_of(self._source, parts[0])
            inner = written.partition("(")[2][:-1].strip()
            return _Factor(name or inner, None if name else inner, categorical=True)
        name = self._known.name_of(self._source, node)
        return _Factor(name or " ".join(written.split()), None if name else written)

    def _distinct(self, node: Node, terms: Iterable[_Term]) -> list[_Term]:
        found: dict[frozenset[_Factor], _Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
        self._check_size(node, len(found))
        return list(found.values())

    def _check_size(self, node: Node | int, terms: int) -> None:
        if terms > MAX_DERIVED:
            reason = (
                f"It comes to over {MAX_DERIVED:,} terms. The learners make their own products."
            )
            raise self._source.refusal(node, reason, "limit_exceeded")

    def _names(self, terms: list[_Term], beside: list[_Term]) -> list[str]:
        """Their columns. Slopes by level lose the first if the plain slope is `beside` them."""
        names = []
        for term in filter(None, terms):
            categories, numbers = self._split(term)
            slope = " * ".join(factor.code for factor in numbers)
            if not categories:
                whole = ":".join(map(str, term))
                names.append(self._define(whole, slope) if term[1:] else self._column(term[0]))
            elif not numbers:
                names.append(self._category(categories))
                self.categorical.append(names[-1])
            else:
                category, label = self._category(categories), ":".join(map(str, numbers))
                levels = self._levels(category)[any({*numbers} == {*t} for t in beside) :]
                self._check_size(0, len(levels) + len(self.derived))
                for level in levels:
                    test = quote(category, "`") + " == " + quote(level, '"')
                    names.append(self._define(f"{category}={level}:{label}", f"({test}) * {slope}"))
        return names

    def _category(self, factors: list[_Factor]) -> str:
        first, *others = factors
        if others:
            codes = ", ".join(factor.code for factor in factors)
            return self._define(":".join(map(str, factors)), f"C({codes})")
        if first.expression or (first.categorical and first.name in self._plain):
            return self._define(str(first), first.expression or first.code)
        return first.name

    def _column(self, factor: _Factor) -> str:
        return self._define(str(factor), factor.expression) if factor.expression else factor.name

    def _define(self, name: str, expression: str) -> str:
        if self.derived.get(name) != expression:
            self._taken.add(name := unused(name[:490], self._taken))
            self.derived[name] = expression
        return name

    def _is_category(self, factor: _Factor) -> bool:
        if factor.expression or factor.name in self._spec.categorical:
            return not factor.expression
        if (name := factor.name) not in self._is_text:
            self._is_text[name] = is_category(self._known.read([name])[0][name])
        return self._is_text[name]

    def _levels(self, name: str) -> list[str]:
        """Among the rows that the filter keeps."""
        spec = self._spec.model_copy(update={"derived": self.derived})
        columns, kept = Derived(self._table, spec, self._limits).read([name])
        labels = as_labels(columns[name], name in spec.case_sensitive)
        labels = labels if kept is None else labels[kept == 1]
        if labels.isna().all():
            raise ProblemError("too_few_rows", f"Column '{name}' has no value in the rows kept.")
        return as_codes(labels.dropna(), columns[name].is_date)[1]
