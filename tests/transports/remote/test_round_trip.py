from hypothesis import given
from hypothesis import strategies as st

from transports.remote.round_trip import PING_S, Allowance, RttMonitor


@given(st.lists(st.floats(0, 3), min_size=1, max_size=40))
def test_no_command_older_than_the_limit_is_ever_timely(delays):
    """Each ping is echoed at once, with a command behind it, down a stream that keeps order."""
    heartbeat, events, arrives = RttMonitor(0.5, 0), [], 0
    for number, delay in enumerate(delays):
        sent = number * PING_S
        arrives = max(arrives, sent + delay)
        events += [(sent, number, False), (arrives, number, True)]
    for now, number, is_echo in sorted(events):
        if not is_echo:
            assert heartbeat.ping(now) == number
        elif heartbeat.echo(number, now):
            assert heartbeat.timely(now) == (now - number * PING_S <= 0.5)


def test_silence_is_late_and_an_echo_cannot_be_replayed_or_invented():
    heartbeat = RttMonitor(0.5, 0)
    number = heartbeat.ping(1)
    assert heartbeat.echo(number, 1.01)
    assert heartbeat.timely(1.55)
    assert not heartbeat.echo(number, 1.7)
    assert not heartbeat.echo(number + 1, 1.7)
    assert not heartbeat.timely(1.7)


def test_another_stream_is_distrusted_for_as_long_again_as_the_gap():
    heartbeat, settled = RttMonitor(0.5, 0), []
    for tenth in range(30, 80):
        heartbeat.echo(heartbeat.ping(tenth / 10), tenth / 10)
        assert heartbeat.timely(tenth / 10)
        settled += [tenth] * heartbeat.settled(tenth / 10)
    assert settled[0] == 70


def test_the_allowance_takes_a_burst_and_its_rate_but_no_more():
    steady = Allowance(100, 0)
    assert all(steady.spend(n / 100) for n in range(10_000))
    rested = Allowance(100, 0)
    assert sum(rested.spend(3600) for _ in range(300)) == 200
