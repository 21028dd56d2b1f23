"""Compares our MqttBus with quackd 0.27.0's, through mosquitto on loopback, with BIDs at QoS 1.

Sender and receiver are two processes. Latency is the time from creating a message to receiving it,
at 200 messages a second. Throughput is measured over 3,000 messages sent with no pause.
The two buses take turns for three rounds, and each figure is the median of the rounds.
Both run in quackd's environment, so on the same Python, paho and pydantic.
quackd leaves Nagle's algorithm on, and we do not.
"""

import json
import subprocess
from pathlib import Path
from statistics import median

from tests.bench.figure import Figure, percentile
from tests.support.daemon import PROJECT
from tests.support.mosquitto import Mosquitto
from tests.support.third_party import install_quackd

ROUNDS = 3


def message_times(python, side, port, count, pause_s):
    """The time at which each message was created, and the time at which it was received."""

    def node(role):
        words = (python, Path(__file__).with_name("mqtt_node.py"), side, role, port, count, pause_s)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(list(map(str, words)), env={"PYTHONPATH": PROJECT}, **pipes)

    with node("receive") as receiver:
        assert receiver.stdout.readline() == b"ready\n"
        with node("send"):
            return json.loads(receiver.stdout.read())


def one_round(python, side, port):
    delays_ms = [
        1000 * (end - start) for start, end in message_times(python, side, port, 400, 0.005)
    ]
    burst = message_times(python, side, port, 3000, 0)
    per_s = len(burst) / (burst[-1][1] - burst[0][0])
    return percentile(delays_ms, 50), percentile(delays_ms, 99), per_s


def measure():
    quackd = install_quackd()
    rounds = {"ours": [], "quackd": []}
    # By default mosquitto drops messages once 1,000 are queued.
    with Mosquitto(settings=["max_queued_messages 0"]) as broker:
        for _ in range(ROUNDS):
            for side, results in rounds.items():
                results.append(one_round(quackd.with_name("python"), side, broker.port))
    ours, theirs = (map(median, zip(*results, strict=True)) for results in rounds.values())
    rows = [
        ("MQTT publish to deliver, median", "ms", {"at_most": 1}),
        ("MQTT publish to deliver, p99", "ms", {"at_most": 1}),
        ("MQTT throughput", "a second", {"at_least": 1}),
    ]
    for (name, unit, target), own, other in zip(rows, ours, theirs, strict=True):
        beside = f"{own:.4g} to quackd's {other:.4g} {unit}"
        yield Figure(name, own / other, "times", beside=beside, **target)
