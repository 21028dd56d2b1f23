"""The control loop's schedule."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.robot.rate_keeper import RateKeeper


@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=50))
def test_ticks_stay_on_the_grid_and_late_ones_are_skipped_not_bunched(work_s):
    rate = RateKeeper(50, start=0.0)
    deadline = 0.0
    for seconds in work_s:
        began = deadline
        deadline = rate.next_deadline(began, began + seconds)
        assert deadline * 50 == pytest.approx(round(deadline * 50))
        assert max(0.02, seconds) - 1e-9 <= deadline - began <= seconds + 0.02 + 1e-9
