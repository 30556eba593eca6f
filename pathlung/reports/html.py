"""Pages that open offline."""

from typing import Any

import jinja2

import pathlung
from pathlung.notices import FLAGS


def _number(value: float | None, digits: int) -> str:
    return "" if value is None or value != value else f"{value:.{digits}f}"


def render(template: str, **values: Any) -> bytes:
    """Users' text is escaped wherever it appears."""
    loader = jinja2.PackageLoader("pathlung.reports")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _number
    page = environment.get_template(template).render(
        version=pathlung.__version__, flags=FLAGS, **values
    )
    return page.encode(errors="backslashreplace")
