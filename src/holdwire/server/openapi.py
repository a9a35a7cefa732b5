"""The routes as an OpenAPI document, from the same annotations that check their requests."""

import inspect
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from holdwire import __version__
from holdwire.server.refusals import ErrorBody
from holdwire.server.routing import JSON, Route

Schema = dict[str, Any]


class Api:
    """The routes that a server documents."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes

    @cached_property
    def document(self) -> Schema:
        return _describe(self._routes)


def _describe(routes: Sequence[Route]) -> Schema:
    # All at once, so that two types of one name get different names.
    kinds = list(dict.fromkeys([ErrorBody, *(kind for route in routes for kind in _kinds(route))]))
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Holdwire", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _result(route: Route) -> Any:
    return route.signature.return_annotation if route.media_type == JSON else str


def _kinds(route: Route) -> list[Any]:
    kinds = [field.type for field in msgspec.structs.fields(route.parameters)]
    return [*kinds, *([route.body.annotation] if route.body else []), _result(route)]


def _operation(route: Route, schemas: dict[Any, Schema]) -> Schema:
    def content(kind: Any, media_type: str = JSON) -> Schema:
        return {"content": {media_type: {"schema": schemas[kind]}}}

    operation: Schema = {
        "operationId": "_".join(re.findall(r"\w+", f"{route.method.lower()} {route.path}")),
        "description": inspect.getdoc(route.handler) or "",
        "x-roles": list(route.roles),
        "security": [{"token": []}] if route.roles else [],
        "parameters": [
            {
                "name": field.name,
                "in": "path" if f"{{{field.name}}}" in route.path else "query",
                "required": field.required,
                "schema": schemas[field.type] | ({} if field.required else {"default": field.default}),
            }
            for field in msgspec.structs.fields(route.parameters)
        ],
        "responses": {
            "200": {"description": "The answer.", **content(_result(route), route.media_type)},
            "default": {"description": "A refusal.", **content(ErrorBody)},
        },
    }
    if body := route.body:
        operation["requestBody"] = {"required": body.default is body.empty, **content(body.annotation)}
    return operation
