"""Parses and encodes JSON-RPC 2.0 messages, one to a line, for every transport."""

import codecs
import json
import math
from dataclasses import dataclass, field
from enum import Enum
from typing import NoReturn

from protocols.errors import Code, RpcError
from protocols.line_splitter import TooLong

MAX_DEPTH = 32
MAX_REPLY_BYTES = 4 * 1024 * 1024


class NullId(Enum):
    """The id of a request that has `"id": null`. Unlike a notification, it is answered."""

    NULL = None


Id = int | float | str | NullId


@dataclass(frozen=True)
class Request:
    """A call or, with no id, a notification. `params` is still unchecked JSON."""

    id: Id | None
    method: str
    params: object = field(default=None, repr=False)


@dataclass(frozen=True)
class Response:
    id: Id | None
    result: object = field(default=None, repr=False)
    error: RpcError | None = None


@dataclass(frozen=True)
class Malformed:
    """A line that is not a valid request, and the error to answer it with."""

    id: Id | None
    error: RpcError


def parse_request(line: bytes | TooLong) -> Request | Malformed:
    """Read a line from a client."""
    request_id = None
    try:
        members = _parse_object(line)
        if "id" in members:
            request_id = NullId.NULL if members["id"] is None else _parse_id(members["id"])
        return _as_request(request_id, members)
    except RpcError as error:
        return Malformed(request_id, error)


def parse_reply(line: bytes | TooLong) -> Request | Response:
    """Read a line from a server: a response or a notification. Raises RpcError if it is neither."""
    members = _parse_object(line)
    reply_id = _parse_id(members.get("id"))
    match members:
        case {"method": str(method)}:
            return Request(reply_id, method, members.get("params"))
        case {"error": {"code": int(code), "message": str(message), "data": {"cause": str(cause)}}}:
            return Response(reply_id, error=RpcError(code, message, cause))
        case {"error": {"code": int(code), "message": str(message)}}:
            return Response(reply_id, error=RpcError(code, message))
        case {"result": result}:
            return Response(reply_id, result)
    raise RpcError(Code.INVALID_REQUEST, "the reply has neither a result nor an error")


def request_line(request_id: Id | None, method: str, params: bytes) -> bytes:
    """A call or a notification. `params` is JSON already."""
    id_member = b"" if request_id is None else b'"id":%s,' % _dump_id(request_id)
    return b'{"jsonrpc":"2.0",%s"method":%s,"params":%s}\n' % (id_member, _dump(method), params)


def result_line(request_id: Id | None, result: bytes) -> bytes:
    """A success. `result` is JSON already."""
    return b'{"jsonrpc":"2.0","id":%s,"result":%s}\n' % (_dump_id(request_id), result)


def error_line(request_id: Id | None, error: RpcError) -> bytes:
    data = {"data": {"cause": error.cause}} if error.cause else {}
    body = _dump({"code": int(error.code), "message": error.message, **data})
    return b'{"jsonrpc":"2.0","id":%s,"error":%s}\n' % (_dump_id(request_id), body)


def _dump_id(request_id: Id | None) -> bytes:
    if type(request_id) is int:
        return b"%d" % request_id
    return _dump(None if request_id is NullId.NULL else request_id)


def _dump(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def _refuse_constant(name: str) -> NoReturn:
    raise RpcError(Code.PARSE_ERROR, f"{name} is not JSON: numbers must be finite")


_ENCODER = json.JSONEncoder(separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
_CONTAINERS = (dict, list)
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


def _parse_object(line: bytes | TooLong) -> dict[str, object]:
    if isinstance(line, TooLong):
        raise RpcError(Code.INVALID_REQUEST, f"line is longer than {line.limit_bytes} bytes")
    try:
        value = _DECODER.decode(line.removeprefix(codecs.BOM_UTF8).decode())
    except UnicodeDecodeError as error:
        raise RpcError(Code.PARSE_ERROR, f"not UTF-8 at byte {error.start}") from None
    except ValueError as error:
        raise RpcError(Code.PARSE_ERROR, f"not JSON: {error}") from None
    except RecursionError:
        raise RpcError(Code.INVALID_REQUEST, _TOO_DEEP) from None
    if line.count(b"[") + line.count(b"{") > MAX_DEPTH and too_deep(value):
        raise RpcError(Code.INVALID_REQUEST, _TOO_DEEP)
    if not isinstance(value, dict):
        raise RpcError(Code.INVALID_REQUEST, "expected one JSON object; batches are not served")
    return value


def too_deep(value: object, depth: int = 1) -> bool:
    if not isinstance(value, _CONTAINERS):
        return False
    children = value.values() if isinstance(value, dict) else value
    containers = [child for child in children if isinstance(child, _CONTAINERS)]
    return depth > MAX_DEPTH or any(too_deep(child, depth + 1) for child in containers)


def _parse_id(value: object) -> Id | None:
    if value is None or isinstance(value, str) or type(value) is int:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise RpcError(Code.INVALID_REQUEST, "id must be a finite number, a string or null")


def _as_request(request_id: Id | None, members: dict[str, object]) -> Request:
    if unknown := members.keys() - {"jsonrpc", "id", "method", "params"}:
        raise RpcError(Code.INVALID_REQUEST, f"unknown member {min(unknown)[:80]!r}")
    if members.get("jsonrpc") != "2.0":
        raise RpcError(Code.INVALID_REQUEST, 'jsonrpc must be "2.0"')
    method = members.get("method")
    if not isinstance(method, str):
        raise RpcError(Code.INVALID_REQUEST, "method must be a string")
    return Request(request_id, method, members.get("params"))
