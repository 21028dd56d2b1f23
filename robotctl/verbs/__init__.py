"""Each public coroutine in these modules becomes a method of both `Robot` and `AsyncRobot`."""
