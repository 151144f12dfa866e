"""A formula in fixest's order, rewritten as the spec's role fields and derived columns."""

from ivstack.data.columns import as_codes, as_labels
from ivstack.data.finding import Finder
from ivstack.data.naming import unused
from ivstack.data.table import Table
from ivstack.language.derived import MAX_CHARACTERS, Derived
from ivstack.language.syntax import Source, branches, level_test, quote
from ivstack.language.terms import Factor, Reader, Term
from ivstack.models.base import Model
from ivstack.thresholds import FEW_LEVELS
from ivstack_schemas.limits import Limits
from ivstack_schemas.problem import ProblemError
from ivstack_schemas.spec import MAX_DERIVED, Absorbed, Spec, Value
from ivstack_schemas.validation import parse


def expand_formula(spec: Spec, table: Table, limits: Limits, model: type[Model]) -> Spec:
    if not spec.formula:
        return spec
    formula = _Formula(spec, Derived(table, spec, limits))
    fields = formula.roles(model) | {"derived": formula.derived, "formula": None}
    fields["categorical"] = list(dict.fromkeys(formula.categorical))
    return parse(Spec, spec.model_dump(exclude={"data"}) | fields)


class _Formula:
    def __init__(self, spec: Spec, known: Derived) -> None:
        self._spec, self._source, self._known = spec, Source("formula", str(spec.formula)), known
        self._taken, self._characters = set(known.names), 0
        self._plain: set[str] = set()
        self._found: dict[tuple[str, tuple[Value, ...]], list[str]] = {}
        self.derived, self.categorical = dict(spec.derived), list(spec.categorical)

    def roles(self, model: type[Model]) -> dict[str, object]:
        spec, refusal = self._spec, self._source.refusal
        reader = Reader(self._source, self._known, spec.categorical)
        reader.check(tree := self._source.parse("formula"))
        left, right, *rest = branches(tree)
        later = [branches(part) for part in rest]
        stage = later.pop() if later and len(later[-1]) == 2 else []
        if len(later) > 1 or (later and len(later[0]) == 2):
            order = "outcome ~ controls | fixed effects | treatments ~ instruments"
            raise refusal(rest[-1], f"The parts must be, in this order: {order}.")
        if left.data == "sum":
            reason = "A job has one outcome. Make a spec for each. To subtract or add, write I()."
            raise refusal(left, reason)
        controls, *iv = (reader.regressors(node) for node in [right, *stage])
        if iv and spec.treatments:
            raise refusal(stage[0], "The formula names the treatments, so leave 'treatments' out.")
        if not iv and model.source == "instrument":
            reason = "End it with | treatment ~ instrument, or use a model with none, like 'plr'."
            raise refusal(len(self._source.text), f"'{spec.model}' needs instruments. {reason}")
        alone = (term[0] for terms in [controls, *iv] for term in terms if len(term) == 1)
        self._plain = {factor.name for factor in alone if factor.kind != "category"}
        entries = reader.effects(later[0][0]) if later else []
        effects = [*spec.fixed_effects, *map(self._effect, entries)]
        controls = [term for term in controls if term]
        first, held = ([], controls) if iv or spec.treatments else (controls[:1], controls[1:])
        slopes = ((term, self._slope(term, effects)) for term in held if model.absorbs_slopes)
        absorbed = {term: entry for term, entry in slopes if entry}
        exogenous = self._names([term for term in held if term not in absorbed], controls)
        # The learners may still bend a number on which the slopes are.
        bent = (name for entry in absorbed.values() for name in entry.slopes if name not in effects)
        exogenous = list(dict.fromkeys([*exogenous, *bent]))
        if iv:
            treatments, instruments = (self._names(terms, controls + terms) for terms in iv)
            instruments = [name for name in instruments if name not in exogenous] or instruments
        else:
            treatments, instruments = spec.treatments or self._names(first, controls), []
            exogenous = [name for name in exogenous if name not in treatments]
        return {
            "outcome": self._column(reader.factor(left)),
            "treatments": treatments,
            "instruments": instruments,
            "controls": exogenous,
            "fixed_effects": effects + list(map(str, absorbed.values())),
        }

    def _effect(self, term: Term) -> str:
        slopes = [self._slope_column((each,)) for factor in term for each in factor.slopes]
        return str(Absorbed(list(map(self._column, term)), slopes, all(f.intercept for f in term)))

    def _slope(self, term: Term, effects: list[str]) -> Absorbed | None:
        """A slope for each level as a fixed effect, if learners could not be trusted with them."""
        categories, numbers = _split(term)
        if not (categories and numbers) or any(factor.omitted for factor in term):
            return None
        name = self._category(categories)
        if name in [*effects, *self._spec.cluster_names] or len(self._levels(name)) > FEW_LEVELS:
            return Absorbed([name], [self._slope_column(numbers)], intercept=False)
        return None

    def _slope_column(self, numbers: Term) -> str:
        """Its name has none of the signs that set the slopes of a fixed effect apart."""
        written = ":".join(map(str, numbers))
        name = written.translate(str.maketrans("[],", "();"))
        if name == written and not numbers[1:]:
            return self._column(numbers[0])
        return self._define(name, " * ".join(factor.code for factor in numbers))

    def _names(self, terms: list[Term], beside: list[Term]) -> list[str]:
        """Their columns. Slopes by level lose the first if the plain slope is `beside` them."""
        names, present = [], set(map(frozenset, beside))
        for term in filter(None, terms):
            categories, numbers = _split(term)
            omitted = tuple(level for factor in term for level in factor.omitted or ())
            if omitted and categories[1:]:
                raise self._source.refusal(0, "A term with a ref can hold no second category.")
            if not categories:
                whole, slope = ":".join(map(str, term)), " * ".join(f.code for f in term)
                names.append(self._define(whole, slope) if term[1:] else self._column(term[0]))
            elif not (numbers or omitted):
                names.append(self._category(categories))
                self.categorical.append(names[-1])
            else:
                category = self._category(categories)
                skipped = not omitted and frozenset(numbers) in present
                for level in self._levels(category, omitted)[skipped:]:
                    test = f"({level_test(category, level)})"
                    name = ":".join([f"{category}={level}", *map(str, numbers)])
                    names.append(self._define(name, " * ".join([test, *(f.code for f in numbers)])))
        return names

    def _category(self, factors: Term) -> str:
        first, *others = factors
        if others:
            codes = ", ".join(factor.code for factor in factors)
            return self._define(":".join(map(str, factors)), f"C({codes})")
        if first.expression or (first.kind == "category" and first.name in self._plain):
            return self._define(str(first), first.expression or first.code)
        return first.name

    def _column(self, factor: Factor) -> str:
        return self._define(str(factor), factor.expression) if factor.expression else factor.name

    def _define(self, name: str, expression: str) -> str:
        if self.derived.get(name) != expression:
            self._taken.add(name := unused(name[:490], self._taken))
            self.derived[name] = expression
            self._characters += len(expression)
        if len(self.derived) > MAX_DERIVED or self._characters > MAX_CHARACTERS:
            size = f"{MAX_DERIVED:,} terms or {MAX_CHARACTERS:,} characters"
            reason = f"It comes to over {size}. The learners make their own products."
            raise self._source.refusal(0, reason, "limit_exceeded")
        return name

    def _levels(self, name: str, omitted: tuple[Value, ...] = ()) -> list[str]:
        """Among the rows that the filter keeps."""
        if (name, omitted) not in self._found:
            expression = quote(name, "`") if name in self._known.names else self.derived[name]
            column = self._known.column_of(Source("formula", expression, name))
            labels = as_labels(column, name in self._spec.case_sensitive)
            kept = self._known.read([])[1]
            labels = (labels if kept is None else labels[kept == 1]).dropna()
            if labels.empty:
                raise ProblemError(
                    "too_few_rows", f"Column '{name}' has no value in the rows kept."
                )
            labels = (
                labels[~Finder(labels, column.facts).among(omitted, "formula")]
                if omitted
                else labels
            )
            self._found[name, omitted] = as_codes(labels, column.facts)[1]
        return self._found[name, omitted]


def _split(term: Term) -> tuple[Term, Term]:
    """Its categories and its numbers. A lone column is left to its role."""
    categories = tuple(f for f in term if f.kind == "category" or (term[1:] and f.is_category))
    return categories, tuple(factor for factor in term if factor not in categories)
