"""The part of configd's worker that serves `behaviour.*`."""

from actors.config.behaviours.service import BehaviourService
from actors.config.settings import ConfigSettings
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import serves
from actors.runtime.rpc_messages import Call
from protocols import behaviour
from protocols.base_models import Empty, NoParams
from protocols.behaviour import Behaviour
from protocols.net import Removed
from protocols.system import Logs


class BehaviourHandlers(AsyncioActor[ConfigSettings]):
    behaviours: BehaviourService

    @serves(behaviour.LIST)
    def _list_behaviours(self, _: Call[NoParams]) -> behaviour.Behaviours:
        return self.behaviours.statuses()

    @serves(behaviour.ADD)
    async def _add_behaviour(self, call: Call[behaviour.Add]) -> Behaviour:
        return await self.behaviours.add(call.params)

    @serves(behaviour.REMOVE)
    async def _remove_behaviour(self, call: Call[behaviour.Remove]) -> Removed:
        return await self.behaviours.remove(call.params)

    @serves(behaviour.START)
    def _start_behaviour(self, call: Call[behaviour.Named]) -> Behaviour:
        return self.behaviours.start(call.params.name)

    @serves(behaviour.STOP)
    async def _stop_behaviour(self, call: Call[behaviour.Named]) -> Behaviour:
        return await self.behaviours.stop(call.params.name)

    @serves(behaviour.SET_ENABLED)
    async def _enable_behaviour(self, call: Call[behaviour.SetEnabled]) -> Behaviour:
        return await self.behaviours.set_enabled(call.params)

    @serves(behaviour.SET_PERMISSION)
    async def _permit_behaviour(self, call: Call[behaviour.SetPermission]) -> Behaviour:
        return await self.behaviours.set_permission(call.params)

    @serves(behaviour.LOGS)
    async def _logs_of_behaviour(self, call: Call[behaviour.LogQuery]) -> Logs:
        return await self.behaviours.logs(call.params)

    @serves(behaviour.RUN_IN_FLOCK)
    def _run_flock_behaviour(self, call: Call[behaviour.FlockStart]) -> Behaviour:
        return self.behaviours.run_in_flock(call.params)

    @serves(behaviour.STOP_IN_FLOCK)
    def _stop_flock_behaviour(self, call: Call[behaviour.FlockRun]) -> Behaviour:
        return self.behaviours.stop_in_flock(call.params)

    @serves(behaviour.BEGIN)
    async def _begin_behaviour(self, call: Call[NoParams]) -> behaviour.Launch:
        return await self.behaviours.begin(call.caller.peer)

    @serves(behaviour.FAIL)
    def _fail_behaviour(self, call: Call[behaviour.Fail]) -> Empty:
        self.behaviours.fail(call.caller.peer, call.params)
        return Empty()

    @serves(behaviour.SET_RESULT)
    def _set_result_of_behaviour(self, call: Call[behaviour.SetResult]) -> Empty:
        self.behaviours.set_result(call.caller.peer, call.params)
        return Empty()
