"""The `lan` extra, which only the code that uses it may import."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    """A library of the `lan` extra is not installed."""


def require_lan(library: str, purpose: str) -> None:
    if find_spec(library) is None:
        raise MissingExtraError(f"{purpose} needs the lan extra: pip install 'ducktroupe[lan]'")


def lan_modules(*names: str) -> tuple[str, ...]:
    """These modules of ours, or none if the extra that they import is not installed."""
    return names if find_spec("paho") and find_spec("zeroconf") else ()
