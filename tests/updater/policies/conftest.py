import pytest

from tests.support.hub import LocalHub


@pytest.fixture
def hub(monkeypatch):
    with LocalHub() as hub:
        for name, value in hub.env.items():
            monkeypatch.setenv(name, value)
        yield hub
