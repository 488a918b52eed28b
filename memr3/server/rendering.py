"""The page's templates. Whatever they print is escaped."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, PackageLoader
from markupsafe import Markup, escape

from memr3.core.printable import chat_title, printable
from memr3.server.markdown import as_html
from memr3.text.periods import spell
from memr3.viz.rendering import ENVIRONMENT

_SCRIPT = "\n".join(
    (files("memr3.server") / f"scripts/{name}.js").read_text("utf-8")
    for name in ("common", "asking", "changing", "importing", "notes")
)
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def render(template: str, values: Mapping[str, Any]) -> str:
    return printable(_ENVIRONMENT.get_template(template).render(values))


def html_response(
    template: str,
    values: Mapping[str, Any],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> HTMLResponse:
    headers = {**(headers or {}), "Content-Security-Policy": _POLICY}
    return HTMLResponse(render(template, {**values, "script": Markup(_SCRIPT)}), status, headers)


def _exact(value: str) -> Markup:
    """For a name that the browser sends back. `render` would alter a direction mark in it."""
    return Markup().join(escape(c) if c.isprintable() else Markup(f"&#{ord(c)};") for c in value)


# The trace's environment, which also finds the page's templates.
_ENVIRONMENT = ENVIRONMENT.overlay(
    loader=ChoiceLoader([PackageLoader("memr3.server"), PackageLoader("memr3.viz")])
)
_ENVIRONMENT.filters = ENVIRONMENT.filters | {
    "markdown": as_html,
    "exact": _exact,
    "day": spell,
    "chat_title": chat_title,
}
