"""Which phone has the robot, and who else might be listening. No I/O.

A notification goes to every subscriber, and BlueZ never says who they are. So everyone who could
have made a subscription is taken to hold it, and the robot is silent while any but one is there.
"""

from transports.ble.backend import WriteRefusedError


class CentralTracker:
    def __init__(self) -> None:
        self.holder: str | None = None
        self._subscribed = False
        self._present: set[str] = set()
        self._trusted: set[str] = set()
        self._dismissed: set[str] = set()
        # These two outlast a connection, as a bonded phone's subscription does.
        self._suspects: set[str] = set()
        self._phones: set[str] = set()

    def has_company(self) -> bool:
        return bool(self._present)

    def arrive(self, central: str, *, trusted: bool) -> None:
        self._present.add(central)
        (self._trusted.add if trusted else self._trusted.discard)(central)

    def leave(self, central: str) -> None:
        self._present.discard(central)
        self._dismissed.discard(central)
        if self.holder == central:
            self.holder = None

    def forget(self, central: str) -> None:
        self.leave(central)
        for known in (self._trusted, self._suspects, self._phones):
            known.discard(central)

    def notice(self, central: str) -> None:
        """It used the characteristic, so it is no gamepad, even if the owner trusts it."""
        self._present.add(central)
        self._phones.add(central)

    def subscribe(self) -> None:
        self._subscribed = True
        self._suspects |= self._present - self._trusted

    def unsubscribe(self) -> None:
        self._subscribed = False
        self._suspects.clear()
        self.holder = None

    def claim(self, central: str) -> None:
        """The first to write has the seat until it goes. Raises WriteRefusedError."""
        self.notice(central)
        if self.holder not in (None, central):
            raise WriteRefusedError("another phone is connected to this robot: try again later")
        if central in self._dismissed:
            raise WriteRefusedError("this session has ended: connect again")
        if not self._subscribed:
            raise WriteRefusedError("subscribe to notifications before writing")
        self.holder = central

    def vacate(self) -> None:
        self.holder = None

    def dismiss(self, central: str) -> bool:
        """Serve it no more on this connection. False if there is nothing new to do."""
        if self.holder == central:
            self.holder = None
        is_news = central in self._present and central not in self._dismissed
        if is_news:
            self._dismissed.add(central)
        return is_news

    def eavesdroppers(self) -> set[str]:
        """Who, besides the holder, might hear a notification now."""
        listeners = self._phones | (self._suspects - self._trusted)
        return {central for central in self._present & listeners if central != self.holder}
