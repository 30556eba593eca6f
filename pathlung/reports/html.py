"""Pages that open offline, and the charts in them."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

import pathlung

INK = "#2b6ca3"


def chart(figure: Figure) -> str:
    """The figure as a data URL."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _number(value: float | None, digits: int) -> str:
    return "" if value is None or value != value else f"{value:.{digits}f}"


def render(template: str, **values: Any) -> bytes:
    """Users' text is escaped wherever it appears."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pathlung.reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    page = environment.get_template(template).render(version=pathlung.__version__, **values)
    return page.encode(errors="backslashreplace")
