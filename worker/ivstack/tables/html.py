"""Tables as HTML, for the report and for notebooks."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ivstack.tables.layout import Sheet
from ivstack.tables.words import printable

TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(sheet: Sheet) -> str:
    """A fragment, whose style applies to it alone."""
    return TEMPLATES.get_template("tables.html").render(sheet=sheet)
