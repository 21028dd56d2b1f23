"""Save a picture, then walk for two seconds. Set ROBOT_ADDRESS=ws://HOST:8080 and ROBOT_TOKEN."""

import base64
import json
import os
import pathlib
import time

from websockets.sync.client import connect  # Its thread answers the robot's pings.

url = os.environ["ROBOT_ADDRESS"] + "/agent"
headers = {"Authorization": f"Bearer {os.environ['ROBOT_TOKEN']}"}
with connect(url, additional_headers=headers, proxy=None) as robot:

    def call(method, **params):
        robot.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        answer = json.loads(robot.recv(timeout=10))
        if "error" in answer or answer["result"].get("accepted") is False:
            raise SystemExit(f"{method} was refused: {answer}")
        return answer["result"]

    pathlib.Path("frame.jpg").write_bytes(base64.b64decode(call("media.get_frame")["data"]))
    vx, _, _ = call("robot.policies")["default_speeds"]  # Some gaits ignore a slow command.
    for _ in range(20):  # The deadman stops the robot unless the twist is repeated.
        call("robot.move", vx=vx)
        time.sleep(0.1)
