"""The model of updater.toml, and who may call the methods that change a release."""

import pytest

from protocols.file_parsing import DocumentError, parse_toml
from protocols.method import Effect
from protocols.table import METHODS
from protocols.update_settings import UpdaterSettings
from protocols.via_and_priority import Via


def read(text):
    return parse_toml(UpdaterSettings, text.encode(), "updater.toml")


def test_the_upstream_settings_file_is_read_but_mediad_is_not_allowed():
    settings = read("""
        hw_rev = 1
        allow_fault_injection = false
        check_interval = "1h 30m"
        allow_users = ["btd", "mediad"]
        allow_gids = [990]
        [component.daemon]
        install_dir = "/opt/robot/daemon"
        source = { type = "github_releases", repo = "ducks/duck", tag_prefix = "daemon-v" }
        on_apply = { action = "restart", units = ["robotd"] }
        health = { probe = "socket", timeout = "30s" }
    """)
    assert (settings.access.allow_users, settings.access.allow_gids) == (("btd",), (990,))
    assert settings.check_interval == 5400


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('check_intervall = "6h"', "check_interval'"),
        ('check_interval = "6 hours"', "not a time"),
        ('state_dir = "state"', "absolute"),
        ('state_dir = "/opt/robot/daemon/state"', "state_dir is inside"),
        ("[component.a]\n[component.b]", "its own folder"),
        ("[component.daemon]\nkeep_previous = 0", "set golden"),
        ('[component.daemon]\npinned = "1.2"', "not a version"),
        ('[component.daemon.source]\ntype = "ftp"', "github_releases"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(DocumentError, match=words):
        read(text)


def test_no_network_transport_carries_a_call_that_changes_a_release():
    changing = [
        m for m in METHODS.values() if m.name.startswith("update.") and m.effect is not Effect.READS
    ]
    assert len(changing) == 5
    assert not any(method.via & (Via.NETWORK | Via.MQTT) for method in changing)
