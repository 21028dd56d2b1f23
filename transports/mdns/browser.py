"""Lists the robots that answer on the LAN."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from protocols.discovery import SERVICE_TYPE, DiscoveredRobot, check_service_type, read_record
from transports.lan_extra import require_lan
from transports.mdns.addresses import local_addresses, reachable

MAX_ROBOTS = 1024

Browse = Callable[[Any, str, float], Iterable[Any]]
"""`browse(zc, service_type, timeout_s)` gives zeroconf's ServiceInfos, or ServiceRecords."""


def discover(
    timeout_s: float = 3.0,
    *,
    service_type: str = SERVICE_TYPE,
    zc: Any = None,
    browse: Browse | None = None,
) -> list[DiscoveredRobot]:
    """Block for `timeout_s`, and return those that answered, in order of name.

    `zc` is a Zeroconf to use. With `browse`, nothing needs the `lan` extra or a network.
    """
    check_service_type(service_type)
    robots = map(_read, (browse or _browse)(zc, service_type, timeout_s))
    return sorted(filter(None, robots), key=lambda robot: robot.instance)


def _read(info: Any) -> DiscoveredRobot | None:
    addresses = info.parsed_addresses() if hasattr(info, "parsed_addresses") else info.addresses
    server, port = info.server or "", info.port or 0
    return read_record(info.name, server, port, info.properties, reachable(addresses))


def _browse(lent: Any, service_type: str, timeout_s: float) -> list[Any]:
    require_lan("zeroconf", "discovery")
    import zeroconf
    from zeroconf import DNSQuestionType, ServiceBrowser, ServiceInfo, ServiceStateChange, Zeroconf

    if not lent and not local_addresses():
        raise OSError("this machine is on no network: it has no address but loopback")
    zc = lent or Zeroconf(use_asyncio=False)
    # Answers to everyone: namesakes then hear each other, and no other program on this machine's
    # port 5353 can take an answer that was meant for us.
    aloud = DNSQuestionType.QM
    infos: dict[str, ServiceInfo] = {}

    def on_change(name: str, state_change: ServiceStateChange, **_: object) -> None:
        if state_change is ServiceStateChange.Removed:
            infos.pop(name, None)
        elif name not in infos and len(infos) < MAX_ROBOTS and zc.loop:
            with contextlib.suppress(zeroconf.BadTypeInNameException):
                infos[name] = ServiceInfo(service_type, name)
                # Not awaited, so that one that never answers holds up no other.
                asking = infos[name].async_request(zc, 1000 * timeout_s, aloud)
                asyncio.run_coroutine_threadsafe(asking, zc.loop)

    try:
        with ServiceBrowser(zc, service_type, handlers=[on_change], question_type=aloud):
            time.sleep(timeout_s)
        latest = (ServiceInfo(service_type, name) for name in infos)
        return [info for info in latest if info.load_from_cache(zc)]
    finally:
        if not lent:
            zc.close()
