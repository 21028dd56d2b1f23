import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.runtime.frame_ring import FrameRing, read_frame


@given(st.lists(st.integers(1, 100), max_size=40))
def test_a_slot_gives_its_own_frame_or_nothing_and_recent_frames_survive(sizes):
    with tempfile.TemporaryDirectory() as folder:
        ring, chance, written = FrameRing(Path(folder) / "ring", 400), random.Random(0), []
        for size in sizes:
            frame = chance.randbytes(size)
            written.append((ring.write(frame), frame))
            assert all(read_frame(slot) in (frame, None) for slot, frame in written)
            assert all(read_frame(slot) == frame for slot, frame in written[-3:])
        ring.close()


def test_a_frame_that_is_partly_overwritten_reads_as_nothing(root):
    ring = FrameRing(root / "ring", 10)
    slot = ring.write(b"0123456789")
    ring.write(b"x")
    assert read_frame(slot) is None


def test_a_ring_is_private_refuses_what_cannot_fit_and_leaves_nothing_behind(root):
    ring = FrameRing(root / "ring", 10)
    slot = ring.write(b"secret")
    assert (root / "ring").stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="11 bytes"):
        ring.write(bytes(11))
    assert read_frame(slot) == b"secret"
    ring.close()
    assert (read_frame(slot), list(root.iterdir())) == (None, [])
