"""Each coroutine here that takes `self` becomes a method of both `Robot` and `AsyncRobot`."""
