"""The worker that serves one `policy.*` call. It may block, and it exits afterwards."""

import os
from functools import partial
from pathlib import Path

from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles
from actors.updates.messages import PolicyCall, RecoverPolicies
from actors.updates.settings import LoadedSettings
from ducklib.robotd_toml import read_robotd_toml
from protocols import policy_channel
from protocols.base_models import Empty, Section
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.policy_manifest import PolicyEntry
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from updater.file_operations import Disk
from updater.robotd_client import RobotSocket


class _Tables(Section, extra="ignore"):
    policy: PolicySettings = PolicySettings()


class PolicyJobActor(Actor[LoadedSettings]):
    # robotd's loader is left out: updaterd must pass its self-test even if onnxruntime is broken.
    late_imports = ("updater.policies.set_installer", "updater.policies.single_policies")

    @handles(PolicyCall)
    @handles(RecoverPolicies)
    def _on_request(self, request: PolicyCall | RecoverPolicies) -> None:
        from updater.policies.folders import disk_error

        os.nice(self.settings.file.job_nice)
        try:
            outcome = self._run(request)
        except RpcError as error:
            # Send a plain RpcError: unpickling a subclass would import its module in the receiver.
            outcome = RpcError(error.code, error.message)
        except DocumentError as error:
            outcome = RpcError(Code.PREFLIGHT_FAILED, f"first correct {error}")
        except OSError as error:
            outcome = disk_error(error)
        self.reply(request, outcome)

    def _run(self, request: PolicyCall | RecoverPolicies) -> object:
        from updater.policies import set_installer, single_policies
        from updater.policies.hub import DOWNLOAD_TIMEOUT_S, QUERY_TIMEOUT_S, Hub

        layout = self.launch.layout
        reload = RobotSocket(layout.resolve(self.settings.file.robot_socket)).reload_policies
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
