"""Tracks which BLE central (remote device) has the session, and which others may be subscribed.

A GATT notification goes to every subscriber, and BlueZ never says who they are. So a device counts
as a subscriber if it was connected when anyone subscribed, or if it has used the characteristic.
A *trusted* device (one with BlueZ's Trusted flag, such as a paired gamepad) counts only in the
second case. btd sends no answer while any such subscriber but the active central is connected.
"""

from transports.ble.backend import WriteRefusedError


class CentralTracker:
    def __init__(self) -> None:
        self.active: str | None = None
        """The one central that may write and be answered."""
        self.connected: set[str] = set()
        self._has_subscriber = False
        self._trusted: set[str] = set()
        self._evicted: set[str] = set()
        # A central stays in the next two sets after it disconnects, because a paired device is
        # still subscribed when it reconnects.
        self._possible_subscribers: set[str] = set()
        self._phones: set[str] = set()

    def connect(self, central: str, *, trusted: bool) -> None:
        self.connected.add(central)
        if trusted:
            self._trusted.add(central)
        else:
            self._trusted.discard(central)

    def disconnect(self, central: str) -> None:
        self.connected.discard(central)
        self._evicted.discard(central)
        if self.active == central:
            self.active = None

    def remove(self, central: str) -> None:
        self.disconnect(central)
        for centrals in (self._trusted, self._possible_subscribers, self._phones):
            centrals.discard(central)

    def mark_as_phone(self, central: str) -> None:
        """Note that a central used the characteristic, so it may be subscribed even if trusted."""
        self.connected.add(central)
        self._phones.add(central)

    def subscribe(self) -> None:
        self._has_subscriber = True
        self._possible_subscribers |= self.connected - self._trusted

    def unsubscribe(self) -> None:
        self._has_subscriber = False
        self._possible_subscribers.clear()
        self.active = None

    def activate(self, central: str) -> None:
        """Make a writing central the active one, or raise WriteRefusedError if it may not write."""
        self.mark_as_phone(central)
        if self.active not in (None, central):
            raise WriteRefusedError("another phone is connected to this robot: try again later")
        if central in self._evicted:
            raise WriteRefusedError("this session has ended: connect again")
        if not self._has_subscriber:
            raise WriteRefusedError("subscribe to notifications before writing")
        self.active = central

    def evict(self, central: str) -> bool:
        """Refuse the central until it reconnects. False if it is already evicted or gone."""
        if central not in self.connected - self._evicted:
            return False
        self._evicted.add(central)
        if self.active == central:
            self.active = None
        return True

    def is_evicted(self, central: str) -> bool:
        return central in self._evicted

    def eavesdroppers(self) -> set[str]:
        """The centrals, other than the active one, that might receive a notification now."""
        listeners = self._phones | (self._possible_subscribers - self._trusted)
        return {central for central in self.connected & listeners if central != self.active}
