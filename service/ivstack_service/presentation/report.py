"""The report: one HTML file that needs no network."""

import json
from threading import Lock

from jinja2 import Environment, PackageLoader, StrictUndefined

from ivstack_schemas.result import Result
from ivstack_schemas.spec import Spec
from ivstack_service.presentation import layout, numbers

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_DRAWING = Lock()  # Matplotlib is not thread-safe.


def report(spec: Spec, result: Result) -> str:
    with _DRAWING:
        from ivstack_service.presentation import plots  # Slow to load, and often not needed.

        return _TEMPLATES.get_template("report.html").render(
            spec=spec,
            spec_json=_compact_json(spec),
            result=result,
            layout=layout,
            numbers=numbers,
            plots=plots,
        )


def _compact_json(spec: Spec) -> str:
    """A field on each line."""
    fields = spec.model_dump(exclude_none=True).items()
    lines = (f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in fields)
    return "{\n" + ",\n".join(lines) + "\n}"
