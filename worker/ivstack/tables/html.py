"""Tables as HTML, for the report and for notebooks."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ivstack.tables import model
from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec

TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["model"] = model


def summary(spec: Spec, result: Result) -> str:
    """The verdict, the tables and the warnings."""
    return TEMPLATES.get_template("tables.html").render(spec=spec, result=result)
