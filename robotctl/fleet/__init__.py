"""Robots by name: `robotctl.Robot(fleet.find("kitchen"))`."""

from robotctl.fleet.registry import Registry
from robotctl.remote import RemoteAddress

__all__ = ["find", "names"]


def names() -> list[str]:
    """Every robot that `robotctl fleet add` has registered."""
    return list(Registry().read())


def find(name: str) -> RemoteAddress:
    """The robot of exactly this name. Raises ValueError rather than guess."""
    registry = Registry()
    return registry.address_of(registry.entry(name))
