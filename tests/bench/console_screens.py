"""Draws the console's states at three sizes, on one sheet for each size, for a person to look at.

python -m tests.bench.console_screens FOLDER [BROWSER]
"""

import contextlib
import io
import sys
from pathlib import Path

from PIL import Image, ImageDraw

from protocols.services import CONFIGD
from tests.support.browser import DESKTOP, LANDSCAPE, PORTRAIT, Tab, duck_and_browsers
from tests.support.console import frozen, silent_link, until_ready
from tests.support.waiting import wait_for

COLUMNS = {PORTRAIT: 6, LANDSCAPE: 3, DESKTOP: 3}
LABEL_PX = 24


def states(duck, tab):
    """Yields each state's name while the page is in it."""
    until_ready(duck, tab)
    tab.until_text("#source", " ")
    yield "ready"
    duck.call("system.setName", CONFIGD, name="Quackleberry Finn Junior")
    with duck.connect() as robotd:
        robotd.call("peer.declare", rank="local", name="a-script-with-a-long-name.py")
        robotd.call("robot.halt")
        tab.until_text("#status", "Halted")
        wait_for(lambda: tab.key("KeyW") or tab.text("#notice"), every_s=0.2)
        yield "halted, and a key refused"
        robotd.call("robot.resume")
    with silent_link(duck):
        tab.until_text("#status", "stopped answering")
        tab.click("#stop")
        yield "link silent, STOP pressed"
    until_ready(duck, tab)
    with frozen(duck, "tofd"):
        tab.until_text("#status", "depth sensor")
        yield "tofd frozen"
    duck.inject("heat", joint="left_knee", celsius=62)
    tab.until_text("#verdict", "Hot")
    yield "warm servo"
    duck.inject("heat", joint="left_knee", celsius=70)
    tab.until_text("#verdict", "Too hot")
    yield "hot servo"
    duck.clear()
    wait_for(lambda: "servo" not in tab.text("#status"))
    yield "cooled"
    duck.inject("hardware_error", joint="left_knee")
    duck.inject("silent", joint="head_yaw")
    tab.until_text("#faults", "servo")
    yield "two faults"
    duck.clear()
    tab.click("[value=restart]")
    tab.until_text("#status", "Stand up")
    yield "not standing"
    with frozen(duck, "robotd"):
        tab.until_text("#verdict", "No answer")
        yield "robotd frozen"
    duck.world("standUp")
    duck.call("consent.set", CONFIGD, granted=False)
    tab.until_text("#no-picture", "consent")
    yield "no consent"
    duck.call("consent.set", CONFIGD, granted=True)
    token = duck.create_token("view")
    link = f"http://127.0.0.1:{duck.port}/?token={token['token']}"
    wait_for(lambda: tab.go(link) or tab.text("#stop"))
    tab.until_text("#source", " ")
    yield "view link"
    duck.call("token.revoke", CONFIGD, name=token["name"])
    tab.until_text("#link", "Not admitted")
    yield "revoked"
    tab.go(duck.link)
    duck.inject("volts", volts=6.7)
    tab.until_text("#verdict", "Battery low")
    yield "battery low"
    duck.inject("volts", volts=6.0)
    tab.until_text("#verdict", "Off")
    yield "powered off"


def sheet(shots, screen):
    columns = COLUMNS[screen]
    width = screen.width + LABEL_PX
    height = screen.height + LABEL_PX
    rows = -(-len(shots) // columns)
    page = Image.new("RGB", (columns * width, rows * height), "white")
    for number, (name, png) in enumerate(shots):
        row, column = divmod(number, columns)
        ImageDraw.Draw(page).text((column * width, row * height), name, "black", font_size=18)
        page.paste(Image.open(io.BytesIO(png)), (column * width, row * height + LABEL_PX))
    return page


def main(folder, browser="chromium"):
    shots = {screen: [] for screen in COLUMNS}
    with (
        contextlib.redirect_stdout(sys.stderr),
        duck_and_browsers(also=("tofd",), camera={"fps": 10}, duck_timeout_s=30) as duck,
        Tab(duck.browser(browser), duck.link) as tab,
    ):
        for name in states(duck, tab):
            for screen, taken in shots.items():
                tab.resize(screen)
                tab.pause(0.1)
                taken.append((name, tab.page.screenshot()))
    for screen, taken in shots.items():
        sheet(taken, screen).save(Path(folder, f"{browser}-{screen.width}x{screen.height}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
