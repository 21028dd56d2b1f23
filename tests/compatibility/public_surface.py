"""Lists what programs may rely on, one fact a line: Python names, CLI flags and wire names.

At a release, keep the output as `VERSION/public_surface.txt`.
"""

import dataclasses
import enum
import inspect
import json

import pydantic

import robotctl
import robotctl.fleet
from protocols import table

OURS = ("protocols", "robotctl", "transports")


def is_ours(value):
    return getattr(value, "__module__", "").startswith(OURS)


def describe_callable(path, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        yield f"argument {path} {parameter.name} {where}"
        if parameter.default is not parameter.empty:
            yield f"optional {path} {parameter.name}"


def describe_value(path, value):
    yield f"name {path}"
    if not is_ours(value):
        return
    if inspect.isfunction(value):
        yield from describe_callable(path, value)
    elif inspect.isclass(value):
        for name in members_of(value):
            yield f"name {path}.{name}"
            if inspect.isfunction(member := inspect.getattr_static(value, name, None)):
                yield from describe_callable(f"{path}.{name}", member)
        if not issubclass(value, pydantic.BaseModel | enum.Enum):
            yield from describe_callable(path, value.__init__)


def members_of(kind):
    names = {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}
    if issubclass(kind, pydantic.BaseModel):
        names |= kind.model_fields.keys()
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return {name for name in names if not name.startswith(("_", "model_"))}


def python_names():
    for module in (robotctl, robotctl.lan, robotctl.fleet):
        for name in module.__all__:
            yield from describe_value(f"{module.__name__}.{name}", getattr(module, name))
    for namespace in table.NAMESPACES:
        module = getattr(robotctl.api, namespace)
        for name in dir(module):
            value = getattr(module, name)
            is_import = name != name.upper() and not is_ours(value) and is_library_name(name, value)
            if not name.startswith("_") and not is_import:
                yield from describe_value(f"robotctl.api.{namespace}.{name}", value)


def is_library_name(name, value):
    return inspect.ismodule(value) or getattr(value, "__name__", None) == name


def wire_members(path, schema, definitions):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        rest = {other: each for other, each in definitions.items() if other != name}
        yield from wire_members(path, definitions.get(name, {}), rest)
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"wire {path} = {json.dumps(value)}"
    for name, member in schema.get("properties", {}).items():
        yield f"wire {path}.{name}"
        yield from wire_members(f"{path}.{name}", member, definitions)
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for each in (*inner, *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if isinstance(each, dict):
            yield from wire_members(path, each, definitions)


def wire_names():
    types = {f"{name} event": row.params for name, row in table.EVENTS.items()}
    for name, row in table.METHODS.items():
        types |= {f"{name} params": row.params, f"{name} result": row.result}
        yield f"wire {name} on {row.service.socket if row.service else 'every socket'}"
        yield from (f"wire {name} via {via.name}" for via in row.via)
    for path, kind in types.items():
        schema = pydantic.TypeAdapter(kind).json_schema()
        yield f"wire {path}"
        yield from wire_members(path, schema, schema.get("$defs", {}))


def cli_flags(path, command):
    yield f"command {path}"
    for parameter in command.params:
        is_inherited = path != "robotctl" and not parameter.expose_value
        if parameter.param_type_name == "option" and not is_inherited:
            yield from (f"flag {path} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from cli_flags(f"{path} {name}", command.get_command(None, name))


def describe(root_command):
    return {*python_names(), *wire_names(), *cli_flags("robotctl", root_command)}
