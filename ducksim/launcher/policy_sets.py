"""Gives the ducks the set of policies that `robotctl sim --policies` names."""

import logging
from dataclasses import replace
from functools import partial

from ducklib.safe_text import safe
from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from ducksim.service_setup import Duck
from protocols.errors import RpcError
from protocols.policy_channel import OFFICIAL_SET
from protocols.robot_settings import PolicySettings

_BUNDLED_SETS = {"bundled": FOLDER, "official-shaped": OFFICIAL_SHAPED}

log = logging.getLogger(__package__)


def give(name: str, ducks: list[Duck]) -> list[Duck]:
    """A duck that has a downloaded set already keeps it, so only its first start needs the Hub."""
    if name in _BUNDLED_SETS:
        return [replace(duck, policies=_BUNDLED_SETS[name]) for duck in ducks]
    try:
        for duck in ducks:
            if not duck.layout.policies.is_dir():
                _install_official_set(duck)
    except RpcError as error:
        log.info("no official policies, so the bundled ones are used: %s", safe(error.message))
        return give("bundled", ducks)
    return [replace(duck, policies=duck.layout.policies) for duck in ducks]


def _install_official_set(duck: Duck) -> None:
    from actors.robot.policy.registry import why_set_is_unusable  # Imported late: it loads numpy.
    from updater.file_operations import Disk
    from updater.policies.hub import DOWNLOAD_TIMEOUT_S, Hub
    from updater.policies.set_installer import SetInstaller

    log.info("downloading %s for %s", OFFICIAL_SET, duck.name)
    hub = Hub(DOWNLOAD_TIMEOUT_S)
    why_unusable = partial(why_set_is_unusable, duck.layout)
    installer = SetInstaller(hub, duck.layout, Disk(), why_unusable, reload=lambda: None)
    log.info("installed %s", installer.install(None, PolicySettings()).installed)
