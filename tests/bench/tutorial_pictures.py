"""Takes the tutorial's pictures while following it: `python -m tests.bench.tutorial_pictures`."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

from PIL import Image

from tests.support import tutorial
from tests.support.browser import DESKTOP, Screen
from tests.support.browsers import chromium
from tests.support.daemon import PROJECT
from tests.support.waiting import wait_for

IMAGES = PROJECT / "docs/images"
VIEW = Screen(1100, 560)
HIDE_GPU_WARNING = "[role=alert] { display: none }"
DRAWING_S = 10
"""The 3D view does not say when it has drawn its meshes, which is slow without a GPU."""


def save(picture, name):
    Image.open(picture).convert("RGB").save(IMAGES / f"{name}.webp", quality=85)


@contextlib.contextmanager
def opened(new_page, reader, words, screen):
    """The page at the link that follows these words in the first terminal."""
    with contextlib.closing(new_page("")) as page:
        page.resize(screen)
        page.go(re.search(rf"{words} at (\S+)", reader.first_terminal)[1])
        yield page


def photograph_view(new_page, reader, name, show):
    button = f"[...document.querySelectorAll('button')].find(b => b.innerText === '{show}')"
    with opened(new_page, reader, "See the world in 3D", VIEW) as page:
        wait_for(lambda: page.run(f"!!{button}"), "the view's buttons")
        page.run(f"{button}.click()")
        page.run(f"new Promise(done => setTimeout(done, {1000 * DRAWING_S}))")
        save(io.BytesIO(page.screenshot(style=HIDE_GPU_WARNING)), name)


def photograph_console(new_page, reader):
    with opened(new_page, reader, "See and drive duck-1", DESKTOP) as page:
        wait_for(lambda: "Live video" in page.run("document.body.innerText"), "the video")
        save(io.BytesIO(page.screenshot()), "console")


def main():
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as name,
        chromium.launch(None, folder := Path(name)) as new_page,
    ):
        path = tutorial.install(tutorial.FROM_A_CLONE, PROJECT)
        with contextlib.closing(tutorial.Reader(folder, path)) as reader:
            for command in reader.follow():
                if command == "robotctl sim":
                    photograph_view(new_page, reader, "view", "The duck")
                    photograph_console(new_page, reader)
                elif command.startswith("robotctl sim --ducks"):
                    photograph_view(new_page, reader, "flock", "The world")
        save(folder / "run.png", "run")


if __name__ == "__main__":
    main()
