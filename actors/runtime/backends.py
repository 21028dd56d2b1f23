"""Hardware backends, which a settings file names by dotted string."""

import pkgutil

from protocols.documents import DocumentError


def require_backend(name: str, where: str) -> None:
    """Refuse a mistyped name while the settings load, rather than in a worker's crash loop."""
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DocumentError(f"{where}: {error}") from None
