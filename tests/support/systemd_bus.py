"""Stand-ins for systemd's and logind's bus interfaces."""

from dbus_fast import DBusError

from tests.support.dbus_stand_in import DbusStandIn, dbus_method

LOGIN = "org.freedesktop.login1.Manager"


class Systemd(DbusStandIn):
    name = "org.freedesktop.systemd1"

    def __init__(self, bus):
        super().__init__(bus)
        self.units = {}
        """Each unit's ActiveState and SubState."""

    @dbus_method("org.freedesktop.systemd1.Manager.ListUnitsByNames", "as", "a(ssssssouso)")
    def _list(self, _, names):
        def row(name):
            loaded = "loaded" if name in self.units else "not-found"
            active, sub = self.units.get(name, ("inactive", "dead"))
            return [name, name, loaded, active, sub, "", "/unit", 0, "", "/"]

        return [[row(name) for name in names]]


class Logind(DbusStandIn):
    name = "org.freedesktop.login1"

    def __init__(self, bus):
        super().__init__(bus)
        self.allowed, self.inhibited = True, False
        self.done = []

    @dbus_method(f"{LOGIN}.CanReboot", "", "s")
    def _can_reboot(self, _):
        return ["yes" if self.allowed else "challenge"]

    @dbus_method(f"{LOGIN}.Reboot", "b")
    def _reboot(self, call, _interactive):
        self._do(call)

    @dbus_method(f"{LOGIN}.PowerOff", "b")
    def _power_off(self, call, _interactive):
        self._do(call)

    @dbus_method(f"{LOGIN}.PowerOffWithFlags", "t")
    def _power_off_with_flags(self, call, flags):
        self._do(call, skip_inhibitors=bool(flags & 16))

    def _do(self, call, skip_inhibitors=False):
        if self.inhibited and not skip_inhibitors:
            raise DBusError("org.freedesktop.DBus.Error.AccessDenied", "Access denied")
        if not self.allowed:
            error = "org.freedesktop.DBus.Error.InteractiveAuthorizationRequired"
            raise DBusError(error, "Interactive authentication required.")
        self.done.append(call.member)
