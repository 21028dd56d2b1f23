"""The version of this build. Building with $DUCK_REVISION set fills in the revision and time."""

VERSION = "0.1.0"
REVISION: str | None = None
BUILT_AT: str | None = None


def describe() -> str:
    """The build as `--version` and the first log line give it."""
    revision = f"rev {REVISION}" if REVISION else "rev unknown, not a CI build"
    built = f", built {BUILT_AT}" if BUILT_AT else ""
    return f"{VERSION} ({revision}{built})"
