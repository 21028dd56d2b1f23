"""Shortens robotctl's start-up, most of which is spent importing pydantic."""

import gc
import sys
from types import ModuleType


def begin() -> None:
    # Imports trigger many garbage collections, which find nothing to free.
    gc.disable()
    # pydantic's plugin loader imports importlib.metadata, email and zipfile even when plugins are
    # switched off, so replace it with one that finds no plugins.
    no_plugins = ModuleType("pydantic.plugin._loader")
    vars(no_plugins)["get_plugins"] = tuple
    sys.modules.setdefault(no_plugins.__name__, no_plugins)


def finish() -> None:
    """Turn garbage collection back on. Call this function once the command's module is imported."""
    gc.freeze()
    gc.enable()
