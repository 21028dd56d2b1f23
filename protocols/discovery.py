"""Writes and reads a robot's mDNS record, which gives its identity and its manifest's digest.

The format comes from quackd, third-party flocking software that these robots interoperate with.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from protocols.capability_manifest import Manifest, slug

SERVICE_TYPE = "_quackd._tcp.local."
MAX_PAIR_BYTES = 199

_MAX_LABEL_BYTES = 63


class RecordError(ValueError):
    """A value cannot be put in an mDNS record."""


@dataclass(frozen=True)
class ServiceRecord:
    """The complete contents of one mDNS announcement."""

    type: str
    name: str
    server: str
    port: int
    properties: Mapping[str, str]
    addresses: tuple[str, ...]


@dataclass(frozen=True)
class DiscoveredRobot:
    """A robot as its own announcement describes it. None of this is authenticated."""

    instance: str
    manifest_id: str
    digest: str
    adapter: str
    vendor: str
    model: str
    embodiment: str
    n_verbs: int
    host: str
    port: int
    addresses: tuple[str, ...]

    def matches(self, manifest: Manifest) -> bool:
        return manifest.digest() == self.digest


def check_service_type(service_type: str) -> str:
    if not re.fullmatch(r"_(?=[^.]{1,15}\.)[a-z](-?[a-z0-9])*\._tcp\.local\.", service_type):
        raise RecordError(f"{service_type[:80]!r} is no service type: write it as {SERVICE_TYPE}")
    return service_type


def instance_name(manifest_id: str, service_type: str, number: int = 1) -> str:
    """The robot's mDNS name. A `number` above 1 adds a suffix like " (2)", to resolve a clash.

    No manifest id can contain that suffix, so the result differs from every plain id.
    """
    suffix = f" ({number})" if number > 1 else ""
    return f"{manifest_id[: _MAX_LABEL_BYTES - len(suffix)]}{suffix}.{service_type}"


def host_name(robot_name: str, number: int = 1) -> str:
    """Such as `ada.local`, or `ada-2.local` with a `number` above 1, to resolve a clash."""
    suffix = f"-{number}" if number > 1 else ""
    # Single hyphens only: a browser refuses a name that starts with `xn--` and is not Punycode.
    label = re.sub(r"[_-]+", "-", slug(robot_name))[: _MAX_LABEL_BYTES - len(suffix)]
    return f"{label.rstrip('-')}{suffix}.local"


def write_txt(manifest: Manifest, adapter: str) -> dict[str, str]:
    pairs = {
        "v": "1",
        "mid": manifest.id,
        "sha": manifest.digest(),
        "adp": adapter,
        "vend": manifest.vendor,
        "mdl": manifest.model,
        "emb": manifest.embodiment,
        "nverbs": str(len(manifest.verbs)),
    }
    for key, value in pairs.items():
        if (size := len(f"{key}={value}".encode())) > MAX_PAIR_BYTES:
            raise RecordError(f"the {key} pair has {size} bytes, and may have {MAX_PAIR_BYTES}")
    return pairs


def read_record(
    name: str, server: str, port: int, properties: Mapping[Any, Any], addresses: tuple[str, ...]
) -> DiscoveredRobot | None:
    """None if the record has another version or no identity. `properties` may be text or bytes."""
    txt = {_text(key): _text(value) for key, value in properties.items() if value is not None}
    if txt.get("v") != "1" or not txt.get("mid") or not txt.get("sha"):
        return None
    verbs = txt.get("nverbs", "")
    return DiscoveredRobot(
        instance=name,
        manifest_id=txt["mid"],
        digest=txt["sha"],
        adapter=txt.get("adp", ""),
        vendor=txt.get("vend", ""),
        model=txt.get("mdl", ""),
        embodiment=txt.get("emb", ""),
        n_verbs=int(verbs) if re.fullmatch(r"[0-9]{1,9}", verbs) else 0,
        host=server,
        port=port,
        addresses=addresses,
    )


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
