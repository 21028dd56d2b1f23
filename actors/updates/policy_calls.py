"""Does the work of each `policy.*` call. Only the worker that serves one imports this module."""

from functools import partial
from pathlib import Path

from actors.updates.messages import PolicyCall, RecoverPolicies
from ducklib.robotd_toml import read_robotd_toml
from protocols import policy_channel
from protocols.base_models import Empty, Section
from protocols.policy_manifest import PolicyEntry
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from updater.file_operations import Disk
from updater.policies import set_installer, single_policies
from updater.policies.hub import DOWNLOAD_TIMEOUT_S, QUERY_TIMEOUT_S, Hub
from updater.robotd_client import RobotSocket


class _Tables(Section, extra="ignore"):
    policy: PolicySettings = PolicySettings()


def run(request: PolicyCall | RecoverPolicies, layout: Layout, robot_socket: Path) -> object:
    reload = RobotSocket(robot_socket).reload_policies
    match request:
        case PolicyCall(params=policy_channel.Install(version=version)):
            hub = Hub(DOWNLOAD_TIMEOUT_S)
            why_unusable = partial(_why_unusable, layout)
            installer = set_installer.SetInstaller(hub, layout, Disk(), why_unusable, reload)
            return installer.install(version, read_robotd_toml(_Tables, layout).policy)
        case PolicyCall(params=policy_channel.Fetch() as asked):
            hub = Hub(DOWNLOAD_TIMEOUT_S)
            fetcher = single_policies.Fetcher(hub, layout, Disk(), _why_unfit)
            return fetcher.fetch(asked, read_robotd_toml(_Tables, layout).policy)
        case PolicyCall(params=policy_channel.Search(query=query)):
            return single_policies.search(Hub(QUERY_TIMEOUT_S), query)
        case PolicyCall():  # `policy.check`, which takes no params.
            return set_installer.check(Hub(QUERY_TIMEOUT_S), layout)
    set_installer.recover(layout, Disk(), reload)
    return Empty()


def _why_unusable(layout: Layout, folder: Path) -> str | None:
    """Loads the set in this process, so a file that crashes onnxruntime never reaches robotd."""
    from actors.robot.policy.registry import why_set_is_unusable

    return why_set_is_unusable(layout, folder)


def _why_unfit(entry: PolicyEntry) -> str | None:
    from actors.robot.policy.registry import why_unfit

    return why_unfit(entry)
