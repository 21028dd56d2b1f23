"""Keeps a library from loading modules that it imports, and that this project never has it use.

Both context managers act only on imports inside their block, and only on modules not yet loaded.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, cast


def hidden(*names: str) -> AbstractContextManager[None]:
    """For optional modules: the library takes them for not installed."""
    return _replaced(dict.fromkeys(names))


def deferred(*names: str) -> AbstractContextManager[None]:
    """For modules from which the library takes only functions: the first call loads the module."""
    return _replaced({name: _DeferredModule(name) for name in names})


class _DeferredModule(ModuleType):
    def __getattr__(self, function: str) -> Callable[..., Any]:
        if function.startswith("__"):
            raise AttributeError(function)

        def call(*arguments: Any, **options: Any) -> Any:
            return getattr(import_module(self.__name__), function)(*arguments, **options)

        return call


@contextmanager
def _replaced(modules: Mapping[str, ModuleType | None]) -> Iterator[None]:
    added = modules.keys() - sys.modules.keys()
    sys.modules.update({name: cast(ModuleType, modules[name]) for name in added})
    try:
        yield
    finally:
        for name in added:
            del sys.modules[name]
