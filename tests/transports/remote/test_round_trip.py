"""The round-trip monitor, in virtual time."""

from hypothesis import given
from hypothesis import strategies as st

from transports.remote.round_trip import PING_S, RttMonitor


@given(st.lists(st.floats(0, 3), min_size=1, max_size=40))
def test_no_command_older_than_the_limit_is_ever_timely(delays):
    """The peer answers each ping at once and then sends a command, on an ordered stream."""
    rtt = RttMonitor(0.5, 0)
    events = []
    arrives = 0
    for number, delay in enumerate(delays):
        sent = number * PING_S
        arrives = max(arrives, sent + delay)
        events += [(sent, number, False), (arrives, number, True)]
    for now, number, is_pong in sorted(events):
        if not is_pong:
            assert rtt.next_ping(now) == number
        elif rtt.on_pong(number, now):
            assert rtt.is_timely(now) == (now - number * PING_S <= 0.5)


def test_silence_is_late_and_a_pong_cannot_be_replayed_or_invented():
    rtt = RttMonitor(0.5, 0)
    number = rtt.next_ping(1)
    assert rtt.on_pong(number, 1.01)
    assert rtt.is_timely(1.55)
    assert not rtt.on_pong(number, 1.7)
    assert not rtt.on_pong(number + 1, 1.7)
    assert not rtt.is_timely(1.7)


def test_another_stream_is_distrusted_for_as_long_again_as_the_gap():
    rtt = RttMonitor(0.5, 0)
    caught_up = []
    for tenth in range(30, 80):
        rtt.on_pong(rtt.next_ping(tenth / 10), tenth / 10)
        assert rtt.is_timely(tenth / 10)
        if rtt.is_caught_up(tenth / 10):
            caught_up.append(tenth)
    assert caught_up[0] == 70
