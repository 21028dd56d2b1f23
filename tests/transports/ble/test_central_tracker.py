"""Which central has the session, and which others might receive its notifications."""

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
def test_every_other_subscriber_is_reported_as_an_eavesdropper(steps):
    """`subscribed` is the true set of subscribers, which BlueZ never tells btd."""
    tracker = CentralTracker()
    connected = set()
    subscribed = set()
    for step, number in steps:
        central = str(number)
        if step == "link":
            connected ^= {central}
            if central in connected:
                tracker.connect(central, trusted=False)
            else:
                tracker.disconnect(central)
        elif step == "unbond":
            connected.discard(central)
            tracker.remove(central)
            if subscribed == {central}:
                tracker.unsubscribe()
            subscribed.discard(central)
        elif step == "subscribe" and central in connected - subscribed:
            subscribed.add(central)
            tracker.subscribe()
        elif step == "write" and central in connected:
            active = tracker.active
            with contextlib.suppress(WriteRefusedError):
                tracker.activate(central)
            assert active in (None, tracker.active)
        assert tracker.active is None or tracker.active in connected
        assert (subscribed & connected) - {tracker.active} <= tracker.eavesdroppers() <= connected


def test_a_gamepad_is_never_treated_as_an_eavesdropper_even_while_it_pairs():
    tracker = CentralTracker()
    tracker.connect("old pad", trusted=True)
    tracker.connect("phone", trusted=False)
    tracker.subscribe()
    tracker.activate("phone")
    tracker.connect("new pad", trusted=False)
    assert tracker.eavesdroppers() == set()
    tracker.connect("laptop", trusted=True)
    tracker.mark_as_phone("laptop")
    assert tracker.eavesdroppers() == {"laptop"}


def test_an_evicted_phone_is_refused_until_it_connects_again():
    tracker = CentralTracker()
    with pytest.raises(WriteRefusedError, match="subscribe"):
        tracker.activate("phone")
    tracker.subscribe()
    tracker.activate("phone")
    assert [tracker.evict("phone"), tracker.evict("phone")] == [True, False]
    with pytest.raises(WriteRefusedError, match="has ended"):
        tracker.activate("phone")
    tracker.disconnect("phone")
    tracker.activate("phone")
    assert tracker.active == "phone"
