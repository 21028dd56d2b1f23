"""A minimal controller to compare robotd with: rustypot and onnxruntime, and no safety checks.

`python plain_loop.py PORT POLICY HOME_JSON IDS_JSON` prints its CPU a tick, in ms.
"""

import json
import math
import struct
import sys
import time

import numpy as np
import onnxruntime
from rustypot import Xl330PyController

TICKS = 500
IMU_ID = 200
MOUTH = 9
MOTION = np.dtype([("pwm", "<i2"), ("current", "<i2"), ("velocity", "<i4"), ("position", "<i4")])

port, policy, home, ids = sys.argv[1], sys.argv[2], *map(json.loads, sys.argv[3:])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(policy, options)
state = {i.name: np.zeros(i.shape, np.float32) for i in session.get_inputs() if i.name != "obs"}
bus = Xl330PyController(port, 1_000_000, 0.5)
bus.set_fast_sync_read(True)
home = np.array(home)
driven = np.arange(len(ids)) != MOUTH
obs = np.zeros((1, 61), np.float32)
targets = home.copy()

start = time.monotonic()
cpu_s = time.process_time()
for tick in range(TICKS):
    time.sleep(max(0, start + tick * 0.02 - time.monotonic()))
    imu, *blocks = map(bytes, bus.sync_read_raw_data([IMU_ID, *ids], 124, 12))
    *gyro, x, y, z = struct.unpack("<3h3e", imu)
    w = math.sqrt(max(0, 1 - x * x - y * y - z * z))
    servos = np.frombuffer(b"".join(blocks), MOTION)[driven]
    obs[0, 0:3] = np.radians(gyro) * 0.0175
    obs[0, 3:6] = 2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1
    obs[0, 6:20] = servos["position"] * (math.tau / 4096) - math.pi - home[driven]
    obs[0, 20:34] = servos["velocity"] * 0.024
    action, *memory = session.run(None, {"obs": obs, **state})
    state = dict(zip(state, memory, strict=True))
    obs[0, 34:48] = action[0]
    targets[driven] = home[driven] + action[0]
    bus.sync_write_goal_position(ids, targets.tolist())
print((time.process_time() - cpu_s) / TICKS * 1000)
