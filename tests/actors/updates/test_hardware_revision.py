import pytest

from actors.updates import settings
from ducklib.files import replace_file
from protocols.services import Layout


@pytest.mark.parametrize(
    ("robotd_toml", "updater_toml", "hw_rev"),
    [
        (b"", b"", 1),
        (b'board.version = "face-board-v1"', b"", 3),
        (b'board.version = "face-board-v1"', b"hw_rev = 2", 2),
        (b"[board", b"", 1),
    ],
)
def test_it_follows_the_declared_board_unless_it_is_set(root, robotd_toml, updater_toml, hw_rev):
    layout = Layout(root)
    replace_file(layout.base_settings, robotd_toml)
    replace_file(layout.config / "updater.toml", updater_toml)
    loaded = settings.load(layout)
    assert (loaded.file.hw_rev, loaded.error) == (hw_rev, None)
