"""What users write: expressions, formulas and the names of columns."""

from ivstack.data.table import Table
from ivstack.language.derived import Derived
from ivstack.language.formula import expand_formula
from ivstack.language.names import match_names
from ivstack.models.base import Model
from ivstack_schemas.limits import Limits
from ivstack_schemas.spec import Spec


def resolve(spec: Spec, table: Table, limits: Limits, model: type[Model]) -> tuple[Spec, Derived]:
    """The spec with roles in place of its formula and names as in the data, and its columns."""
    derived = Derived(table, spec := expand_formula(spec, table, limits, model), limits)
    return match_names(spec, derived), derived
