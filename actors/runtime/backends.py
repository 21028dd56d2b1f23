"""Hardware backends, which a settings file names by dotted string."""

from actors.runtime.system import resolve
from protocols.parsing import DocumentError


def require_backend(name: str, where: str) -> None:
    """Refuse a mistyped name while the settings load, rather than in a worker's crash loop."""
    try:
        resolve(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DocumentError(f"{where}: {error}") from None
