"""Runs real actor classes in virtual time, where a test can freeze them."""

from ducksim.virtual import system


class VirtualSystem(system.VirtualSystem):
    def __init__(self, *arguments, **options):
        self.notices = []
        """What the supervisor has told systemd."""
        self._frozen = {}
        """For each frozen pid, the messages that wait for it, with their senders."""
        super().__init__(*arguments, **options)

    def on_notice(self, notice):
        self.notices.append(notice)

    def freeze(self, pid):
        self._frozen.setdefault(pid, [])

    def is_frozen(self, pid):
        return pid in self._frozen

    def thaw(self):
        frozen = self._frozen
        self._frozen = {}
        for pid, messages in frozen.items():
            for sender, message in messages:
                self.post(pid, message, sender)

    def _deliver(self, pid, message, sender):
        if pid in self._frozen:
            self._frozen[pid].append((sender, message))
        else:
            super()._deliver(pid, message, sender)
