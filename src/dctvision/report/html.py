"""Self-contained HTML pages. They have no scripts, and every name is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from dctvision.base.files import write_text
from dctvision.report.tables import percent


def write_page(file: Path, template: str, **values: Any) -> None:
    """Fill in a template that extends `page.html`, which needs the sentences of a `verdict`."""
    loader = jinja2.PackageLoader("dctvision.report")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["percent"] = percent
    write_text(file, pages.get_template(template).render(values))
