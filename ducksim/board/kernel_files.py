"""The files in /proc, /sys and /dev by which a simulated duck's board shows what it is.

They follow the emulated board, whatever robotd.toml declares.
"""

import shutil

from ducklib.board_probe import SOUND_CARDS, fitted_board
from ducklib.files import replace_file
from protocols.boards import BOARDS, DEVICE_TREE_COMPATIBLE, Board, BoardName
from protocols.services import Layout

DEFAULT_BOARD: BoardName = "face-board-v1"

_COMPATIBLE: dict[BoardName, str] = {
    "zero3": "radxa,zero-3w",
    "beta": "pollen,microduck-beta",
    "face-board-v1": "pollen,microduck-face-board-v1",
}
_LED_LEVELS: dict[BoardName, int] = {"beta": 1, "face-board-v1": 255}


def predates_boards(duck: Layout) -> bool:
    """Release 0.1.0 wrote none of these files. Its ducks had a zero3's IMU, and an ideal camera."""
    return fitted_board(duck) is None and (duck.root.parent / "world.json").exists()


def emulated(duck: Layout) -> Board:
    """The board that this duck has, or had when it last ran. A new duck has the default."""
    return fitted_board(duck) or BOARDS["zero3" if predates_boards(duck) else DEFAULT_BOARD]


def write(duck: Layout, board: Board) -> None:
    files = {
        DEVICE_TREE_COMPATIBLE: f"{_COMPATIBLE[board.name]}\0rockchip,rk3566\0",
        SOUND_CARDS: f" 0 [{board.sound_card:<15}]: simple-card - {board.sound_card}\n",
        board.tof.devices[-1]: "",
    }
    for other in BOARDS.values():
        duck.resolve(other.tof.devices[-1]).unlink(missing_ok=True)
        if other.camera_led:
            shutil.rmtree(duck.resolve(f"sys/class/leds/{other.camera_led}"), ignore_errors=True)
    if board.camera_led:
        led = f"sys/class/leds/{board.camera_led}"
        files[f"{led}/max_brightness"] = f"{_LED_LEVELS[board.name]}\n"
        files[f"{led}/brightness"] = "0\n"
    for path, text in files.items():
        replace_file(duck.resolve(path), text.encode(), durable=False)
