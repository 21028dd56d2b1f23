"""The arrival time that input is given after the process has been stalled."""

from transports.rpc.arrival_time import ArrivalClock


def test_input_is_dated_now_while_the_process_wakes_regularly():
    clock = ArrivalClock(0.5, now=10.0)
    times = [10.0, 10.02, 10.3, 10.75]
    assert [clock.stamp(now) for now in times] == times


def test_input_from_during_a_stall_is_dated_to_its_start_and_later_input_is_fresh():
    clock = ArrivalClock(0.5, now=10.0)
    assert [clock.stamp(now) for now in (10.2, 11.9, 11.95, 12.1)] == [10.2, 10.2, 10.2, 12.1]


def test_a_second_stall_before_the_backlog_is_read_keeps_the_older_date():
    clock = ArrivalClock(0.5, now=10.0)
    assert [clock.stamp(now) for now in (10.2, 11.0, 12.0)] == [10.2, 10.2, 10.2]
