"""Finds the IP addresses at which another machine could reach this one."""

from collections.abc import Iterable
from ipaddress import ip_address


def reachable(addresses: Iterable[str]) -> tuple[str, ...]:
    """Filter out loopback and unspecified addresses."""
    parsed = map(ip_address, addresses)
    return tuple(str(ip) for ip in parsed if not (ip.is_loopback or ip.is_unspecified))


def local_addresses() -> tuple[str, ...]:
    """This machine's IPv4 addresses. Every interface is read, as there may be no default route."""
    import ifaddr

    found = {ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips}
    return reachable(sorted(ip for ip in found if isinstance(ip, str)))
