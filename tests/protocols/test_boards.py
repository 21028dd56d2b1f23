import pytest

from protocols.boards import BoardSettings, board_in_device_tree


@pytest.mark.parametrize(
    ("compatible", "name", "hw_rev"),
    [
        (b"radxa,zero-3w\0rockchip,rk3566\0", "zero3", 1),
        (b"radxa,zero3\0", "zero3", 1),
        (b"seeed,microduck\0rockchip,rk3566\0", "beta", 2),
        (b"pollen,microduck-beta\0radxa,zero3\0", "beta", 2),
        (b"pollen,microduck-face-board-v2\0", "beta", 2),
        (b"acme,hat\0pollen,microduck-face-board-v1\0pollen,microduck\0", "face-board-v1", 3),
    ],
)
def test_the_first_known_name_in_the_device_tree_is_the_board(compatible, name, hw_rev):
    board = board_in_device_tree(compatible)
    assert (board.name, board.hw_rev) == (name, hw_rev)


@pytest.mark.parametrize("compatible", [b"", b"\0", b"raspberrypi,4-model-b\0", b"\xff\xfe"])
def test_another_computer_is_no_board(compatible):
    assert board_in_device_tree(compatible) is None


def test_an_undeclared_board_is_the_zero3():
    assert BoardSettings().row.name == "zero3"
