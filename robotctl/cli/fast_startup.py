"""Shortcuts for a quick start. Most of a short command's time goes on importing pydantic."""

import gc
import sys
from types import ModuleType


def begin() -> None:
    # Imports leave no garbage, but they set off many searches for it.
    gc.disable()
    # Even with its plugins switched off, pydantic loads importlib.metadata, and with it email and
    # zipfile, in order to look for them.
    no_plugins = ModuleType("pydantic.plugin._loader")
    vars(no_plugins)["get_plugins"] = tuple
    sys.modules.setdefault(no_plugins.__name__, no_plugins)


def finish() -> None:
    """Call it once the command is loaded, and before it runs."""
    gc.freeze()
    gc.enable()
