"""Templates to markup. Every printed value is escaped, with its hidden characters spelt out."""

import json
from functools import cache
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.responses import Response

from holdwire import __version__
from holdwire.console import assets, paging, wording
from holdwire.text import visible

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types console"
)
HEADERS = {
    "content-security-policy": _POLICY,
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def _shown(value: object) -> object:
    return value if isinstance(value, Markup | int | float) else visible(str(value), lines=True)


def _link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in ("", None)})
    return f"{path}?{given}" if given else path


def _exact(value: object) -> Markup:
    """JSON for an attribute, so that a button sends back the very name that it was given."""
    return escape(json.dumps(value))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("holdwire.console"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= wording.FILTERS | {"exact": _exact}
    environment.globals.update(asset=assets.address, link=_link, paged=paging.paged, version=__version__)
    return environment


def render(template: str, /, **names: Any) -> Markup:
    return Markup(_environment().get_template(f"{template}.html").render(names))


def html(markup: str) -> Response:
    return Response(markup, media_type="text/html", headers=HEADERS)
