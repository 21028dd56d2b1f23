"""Modules that a library imports, and that are kept from loading."""

import sys
from importlib import import_module

import pytest

from ducklib.unused_imports import deferred, hidden


@pytest.fixture(autouse=True)
def large_module(tmp_path, monkeypatch):
    (tmp_path / "large_module.py").write_text("def double(x): return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("large_module", None)


def test_a_hidden_module_can_be_imported_afterwards():
    with hidden("large_module"), pytest.raises(ImportError):
        import_module("large_module")
    assert import_module("large_module").double(2) == 4


def test_a_deferred_module_loads_at_the_first_call():
    with deferred("large_module"):
        double = import_module("large_module").double
    assert "large_module" not in sys.modules
    assert double(x=2) == 4


def test_a_module_that_is_already_loaded_is_left_alone():
    loaded = import_module("large_module")
    with hidden("large_module"):
        assert import_module("large_module") is loaded
    assert sys.modules["large_module"] is loaded
