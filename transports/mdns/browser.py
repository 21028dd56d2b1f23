"""Discovers the robots on the LAN by browsing for their mDNS records."""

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
"""`browse(zc, service_type, timeout_s)` returns zeroconf ServiceInfos or our ServiceRecords."""


def discover(
    timeout_s: float = 3.0,
    *,
    service_type: str = SERVICE_TYPE,
    zc: Any = None,
    browse: Browse | None = None,
) -> list[DiscoveredRobot]:
    """Block for `timeout_s`, and return the robots that answered, sorted by name.

    `zc` is an existing Zeroconf to use. `browse` replaces the network search, so that neither the
    `lan` extra nor a network is needed.
    """
    check_service_type(service_type)
    robots = map(_to_robot, (browse or _browse)(zc, service_type, timeout_s))
    return sorted(filter(None, robots), key=lambda robot: robot.instance)


def _to_robot(info: Any) -> DiscoveredRobot | None:
    addresses = info.parsed_addresses() if hasattr(info, "parsed_addresses") else info.addresses
    server = info.server or ""
    return read_record(info.name, server, info.port or 0, info.properties, reachable(addresses))


def _browse(callers_zc: Any, service_type: str, timeout_s: float) -> list[Any]:
    require_lan("zeroconf", "discovery")
    import zeroconf
    from zeroconf import DNSQuestionType, ServiceBrowser, ServiceInfo, ServiceStateChange, Zeroconf

    if not callers_zc and not local_addresses():
        raise OSError("this machine is on no network: it has no address but loopback")
    zc = callers_zc or Zeroconf(use_asyncio=False)
    # Ask for multicast answers, for two reasons. Robots that share a name hear each other's answers
    # and detect the conflict. Also, a unicast answer reaches only one of the programs that listen
    # on this machine's port 5353, and that might not be this program.
    multicast = DNSQuestionType.QM
    infos: dict[str, ServiceInfo] = {}

    def on_change(name: str, state_change: ServiceStateChange, **_: object) -> None:
        if state_change is ServiceStateChange.Removed:
            infos.pop(name, None)
        elif name not in infos and len(infos) < MAX_ROBOTS and zc.loop:
            with contextlib.suppress(zeroconf.BadTypeInNameException):
                infos[name] = ServiceInfo(service_type, name)
                # The request is not awaited, so that a silent robot does not delay the others.
                request = infos[name].async_request(zc, 1000 * timeout_s, multicast)
                asyncio.run_coroutine_threadsafe(request, zc.loop)

    try:
        with ServiceBrowser(zc, service_type, handlers=[on_change], question_type=multicast):
            time.sleep(timeout_s)
        latest = (ServiceInfo(service_type, name) for name in infos)
        return [info for info in latest if info.load_from_cache(zc)]
    finally:
        if not callers_zc:
            zc.close()
