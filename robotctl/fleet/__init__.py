"""Finds registered robots by name: `robotctl.Robot(fleet.find("kitchen"))`."""

from robotctl.address import NetworkAddress
from robotctl.fleet.registry import Registry

__all__ = ["find", "names"]


def names() -> list[str]:
    """Every robot that `robotctl fleet add` has registered."""
    return list(Registry().read())


def find(name: str) -> NetworkAddress:
    """The address of the robot with exactly this name. Raises ValueError if there is none."""
    registry = Registry()
    return registry.address_of(registry.entry(name))
