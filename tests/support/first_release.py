"""The source of the first release, from this checkout's history."""

import subprocess

from tests.support.daemon import PROJECT
from tests.support.waiting import require

COMMIT = "819f424"


def unpack_first_release(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=PROJECT, capture_output=True)
    require(archive.returncode == 0, f"this checkout's history lacks {COMMIT}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
