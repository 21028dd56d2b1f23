"""The worker that serves one `policy.*` call. It may block, and it exits afterwards."""

import os

from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles
from actors.updates.messages import PolicyCall, RecoverPolicies
from actors.updates.settings import LoadedSettings
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError


class PolicyJobActor(Actor[LoadedSettings]):
    # robotd's loader is left out: updaterd must pass its self-test even if onnxruntime is broken.
    late_imports = ("actors.updates.policy_calls",)

    @handles(PolicyCall)
    @handles(RecoverPolicies)
    def _on_request(self, request: PolicyCall | RecoverPolicies) -> None:
        from actors.updates import policy_calls
        from updater.policies.folders import disk_error

        os.nice(self.settings.file.job_nice)
        layout = self.launch.layout
        robot_socket = layout.resolve(self.settings.file.robot_socket)
        try:
            outcome = policy_calls.run(request, layout, robot_socket)
        except RpcError as error:
            # Send a plain RpcError: unpickling a subclass would import its module in the receiver.
            outcome = RpcError(error.code, error.message)
        except DocumentError as error:
            outcome = RpcError(Code.PREFLIGHT_FAILED, f"first correct {error}")
        except OSError as error:
            outcome = disk_error(error)
        self.reply(request, outcome)
