"""What a behaviour can learn about its run, and leave as its result. It also works on a laptop.

from robotctl import behaviour

behaviour.set_result({"greeted": behaviour.index})
"""

import json
import os

from pydantic import JsonValue

from protocols import behaviour as api
from protocols.services import BEHAVIOUR_VARIABLE
from robotctl.client import Robot

index = 0
"""This robot's place in a flock's run, counting from 0."""
count = 1
"""How many robots are in the run. It is 1 unless a flock started this behaviour."""


def set_result(result: JsonValue) -> None:
    """Leave up to 1 KiB of JSON for whoever started the run. On a laptop, it is printed."""
    result = json.loads(json.dumps(api.check_result(result)))  # A tuple becomes a list.
    if BEHAVIOUR_VARIABLE not in os.environ:
        print(f"result: {json.dumps(result)}")
        return
    with Robot() as robot:
        robot.call(api.SET_RESULT, api.SetResult(result=result))
