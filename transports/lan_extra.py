"""Checks whether the optional `lan` extra (paho and zeroconf) is installed."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    """A library of the `lan` extra is not installed."""


def require_lan(library: str, purpose: str) -> None:
    if find_spec(library) is None:
        raise MissingExtraError(f"{purpose} needs the lan extra: pip install 'ducktroupe[lan]'")


def if_lan_installed(*modules: str) -> tuple[str, ...]:
    """Returns the given module names if the extra is installed, and otherwise an empty tuple."""
    return modules if find_spec("paho") and find_spec("zeroconf") else ()
