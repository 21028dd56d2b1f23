"""Reads what the kernel says about the board: its device tree, and its sound cards."""

import re

from protocols.boards import DEVICE_TREE_COMPATIBLE, Board, board_in_device_tree
from protocols.health import Fault
from protocols.services import Layout

SOUND_CARDS = "proc/asound/cards"

_CARD_LINE = re.compile(rb"^ *(\d+) \[(\S+) *\]", re.MULTILINE)
_CARD_DEVICE = re.compile(r"(?:plug)?hw:(?:CARD=)?(?P<card>[^,]+)(?P<rest>,.*)?")


def fitted_board(layout: Layout) -> Board | None:
    """None on a computer that has no device tree, or is not in the table of boards."""
    return board_in_device_tree(_read(layout, DEVICE_TREE_COMPATIBLE))


def wrong_board(layout: Layout, declared: Board) -> Fault | None:
    fitted = fitted_board(layout)
    if fitted is None or fitted == declared:
        return None
    return Fault(
        part="the board",
        cause=f"is a {fitted.name} by its device tree, but the settings say {declared.name}",
        next_step=f'run "robotctl configure --set board.version={fitted.name}", then reboot',
    )


def sound_device(layout: Layout, configured: str, *, capture: bool = False) -> str:
    """The ALSA name to open: `configured`, or `default` if it names a card that is not there.

    One configured name thus serves every board. Call it at each open, as a card can appear late.
    """
    named = _CARD_DEVICE.fullmatch(configured)
    if named is None:
        return configured
    cards = _CARD_LINE.findall(_read(layout, SOUND_CARDS))
    if not any(named["card"].encode() in number_and_id for number_and_id in cards):
        return "default"
    return f"{configured},0" if capture and not named["rest"] else configured


def _read(layout: Layout, path: str) -> bytes:
    try:
        return layout.resolve(path).read_bytes()
    except OSError:
        return b""
