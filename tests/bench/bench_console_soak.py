"""Ten minutes of `bench_console`'s driving in one session: the last minute against the first."""

from tests.bench.bench_console import drive, stamping_duck, watching
from tests.bench.figure import ratio

MINUTES = 10


def measure():
    with stamping_duck() as (duck, browser), watching(duck, browser) as tab:
        drive(duck, tab, 3)
        tab.run("void (spy.first = spy.connection)")
        first, *_, last = [drive(duck, tab, 60) for _ in range(MINUTES + 1)]
        assert tab.run("spy.first === spy.connection"), "the session did not last"
    when = f"after {MINUTES} minutes"
    yield from last.figures(when)
    yield ratio(f"Frame delay {when}", last.median_ms, first.median_ms, "ms", "at first", 1.1)
