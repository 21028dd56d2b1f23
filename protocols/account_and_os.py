"""`account.*` and `os.*`. This software has no login to the Hub and does not update the system
image, and these rows say so in the form that the Microduck's original clients understand."""

from typing import Any

from protocols.base_models import Empty, NoParams, Result
from protocols.method import Method
from protocols.services import UPDATERD
from protocols.via_and_priority import Via


class SignedOut(Result):
    account: None = None
    login: None = None
    last_error: None = None


_ROW: dict[str, Any] = {"service": UPDATERD, "via": Via.BLE | Via.NETWORK}
_REFUSED = "Always error 15."

ACCOUNT_STATUS = Method("account.status", NoParams, SignedOut, "Always signed out.", **_ROW)
LOGIN = Method("account.login", NoParams, Empty, _REFUSED, **_ROW)
LOGOUT = Method("account.logout", NoParams, Empty, _REFUSED, **_ROW)
OS_STATUS = Method("os.status", NoParams, Empty, _REFUSED, **_ROW)
OS_CHECK = Method("os.check", NoParams, Empty, _REFUSED, **_ROW)
OS_APPLY = Method("os.apply", NoParams, Empty, _REFUSED, **_ROW)
OS_SWITCH = Method("os.switch", NoParams, Empty, _REFUSED, **_ROW)
