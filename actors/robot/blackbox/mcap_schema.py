"""Makes the JSON schemas in a recording, in the subset that Lichtblick and Foxglove can read.

Those viewers drop a whole topic unless each member has exactly one `type`, each object has
`properties`, and no array holds arrays. A member that cannot be described so is left out of the
schema, and is still in the messages. One that may be null has OpenAPI's `"nullable": true`.
"""

from typing import Any

from pydantic import TypeAdapter

from actors.robot.blackbox import checkpoint_format
from actors.robot.blackbox.checkpoint_format import Json
from actors.robot.controller_state import ControllerState

_SCALARS = ("boolean", "integer", "number", "string")
_NULL = {"type": "null"}


def schema_of(kind: Any) -> Json:
    schema = TypeAdapter(kind).json_schema()
    schema = _without_references(schema, schema.pop("$defs", {}))
    if kind is ControllerState:
        schema = checkpoint_format.flatten_schema(schema)
    return _describe_object(schema)


def _without_references(node: Any, definitions: Json) -> Any:
    match node:
        case {"$ref": str(reference)}:
            return _without_references(definitions[reference.rpartition("/")[2]], definitions)
        case dict():
            return {key: _without_references(value, definitions) for key, value in node.items()}
        case list():
            return [_without_references(each, definitions) for each in node]
    return node


def _describe(node: Any) -> Json | None:
    """None if the subset cannot describe the value."""
    match node:
        case {"anyOf": list(choices)} | {"oneOf": list(choices)}:
            merged = _merge([_describe(each) for each in choices if each != _NULL])
            return merged | {"nullable": True} if merged and _NULL in choices else merged
        case {"type": "object"}:
            return _describe_object(node)
        case {"type": "array"}:
            positions = node.get("prefixItems") or [node.get("items")]
            items = _merge([_describe(each) for each in positions])
            if items and items["type"] != "array" and "nullable" not in items:
                return {"type": "array", "items": items}
        case {"type": kind} if kind in _SCALARS:
            return {key: node[key] for key in ("type", "enum", "description") if key in node}
    return None


def _describe_object(node: Json) -> Json:
    members = {name: _describe(each) for name, each in node.get("properties", {}).items()}
    return {"type": "object", "properties": {name: it for name, it in members.items() if it}}


def _merge(choices: list[Json | None]) -> Json | None:
    """One schema that every choice fits, or None if their types differ."""
    first = choices[0]
    if all(each == first for each in choices):
        return first
    if first is None or any(each is None or each["type"] != first["type"] for each in choices):
        return None
    if first["type"] == "object":
        return {"type": "object", "properties": {}}
    return {"type": first["type"]} if first["type"] in _SCALARS else None
