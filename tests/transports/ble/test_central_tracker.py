import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transports.ble.backend import WriteRefusedError
from transports.ble.central_tracker import CentralTracker

STEPS = st.tuples(
    st.sampled_from(["link", "link", "subscribe", "write", "unbond"]), st.integers(0, 2)
)


@settings(max_examples=300)
@given(st.lists(STEPS, min_size=15, max_size=60))
def test_whoever_could_hear_the_holder_is_named(steps):
    """Against what BlueZ knows and keeps to itself: who is subscribed."""
    seat, connected, subscribed = CentralTracker(), set(), set()
    for step, number in steps:
        central = str(number)
        if step == "link":
            connected ^= {central}
            seat.arrive(central, trusted=False) if central in connected else seat.leave(central)
        elif step == "unbond":
            connected.discard(central)
            seat.forget(central)
            if subscribed == {central}:
                seat.unsubscribe()
            subscribed.discard(central)
        elif step == "subscribe" and central in connected - subscribed:
            subscribed.add(central)
            seat.subscribe()
        elif step == "write" and central in connected:
            holder = seat.holder
            with contextlib.suppress(WriteRefusedError):
                seat.claim(central)
            assert holder in (None, seat.holder)
        assert seat.holder is None or seat.holder in connected
        assert (subscribed & connected) - {seat.holder} <= seat.eavesdroppers() <= connected


def test_a_gamepad_is_never_taken_for_a_listener_even_while_it_pairs():
    seat = CentralTracker()
    seat.arrive("old pad", trusted=True)
    seat.arrive("phone", trusted=False)
    seat.subscribe()
    seat.claim("phone")
    seat.arrive("new pad", trusted=False)
    assert seat.eavesdroppers() == set()
    seat.arrive("laptop", trusted=True)
    seat.notice("laptop")
    assert seat.eavesdroppers() == {"laptop"}


def test_a_dismissed_phone_is_refused_until_it_connects_again():
    seat = CentralTracker()
    with pytest.raises(WriteRefusedError, match="subscribe"):
        seat.claim("phone")
    seat.subscribe()
    seat.claim("phone")
    assert [seat.dismiss("phone"), seat.dismiss("phone")] == [True, False]
    with pytest.raises(WriteRefusedError, match="has ended"):
        seat.claim("phone")
    seat.leave("phone")
    seat.claim("phone")
    assert seat.holder == "phone"
