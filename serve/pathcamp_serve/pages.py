"""The page for asking, and the reference of the API. All that they load comes from this server."""

from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)


def add_pages(api: FastAPI) -> None:
    """After the routes, which the reference describes."""
    ask = _TEMPLATES.get_template("ask.html").render()
    reference = _TEMPLATES.get_template("reference.html").render(api=api.openapi(), type_of=_type_of)

    @api.get("/", include_in_schema=False)
    async def ask_page() -> HTMLResponse:
        return HTMLResponse(ask)

    @api.get("/docs", include_in_schema=False)
    async def reference_page() -> HTMLResponse:
        return HTMLResponse(reference)

    api.mount("/static", StaticFiles(packages=[(__package__, "static")]))


def _type_of(schema: dict[str, Any]) -> str:
    """A JSON schema in a few words."""
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"anyOf": options}:
            return " | ".join(map(_type_of, options))
        case {"enum": values}:
            return " | ".join(f'"{value}"' for value in values)
        case {"items": item}:
            return f"list of {_type_of(item)}"
        case {"additionalProperties": dict(value)}:
            return f"map to {_type_of(value)}"
        case {"contentMediaType": _} | {"format": "binary"}:
            return "file"
    return str(schema.get("type", "text"))
