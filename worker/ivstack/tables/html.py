"""Tables as HTML, for the report and for notebooks."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ivstack.tables.layout import Sheet

TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(sheet: Sheet) -> str:
    """A fragment, whose style applies to it alone."""
    return TEMPLATES.get_template("tables.html").render(sheet=sheet)
