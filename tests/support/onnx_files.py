"""Writes ONNX files shaped like real policies, and folders laid out like the official one."""

import json
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OFFICIAL_SET = {
    "schema_version": 2,
    "model_api": 1,
    "obs_len": 61,
    "action_len": 14,
    "robot": {"model": "microduck", "hw_rev": 1, "servos": "xl330", "control_hz": 50},
    "policies": [
        {"file": "velstand.onnx", "kind": "perpetual", "slot": "walk", "eval": {"falls": 0}},
        {"file": "alpha_stand.onnx", "kind": "perpetual", "slot": "stand"},
        {"file": "roller.onnx", "kind": "perpetual", "mode": "roller", "action_scale": 0.8},
        {
            "file": "alpha_sitstand.onnx",
            "kind": "scripted",
            "command": {"encoding": "posture_flag", "slot": "twist.vx", "sit": 1, "stand": 0},
            "ramp_s": 2,
            "unwind_s": 1,
        },
        {
            "file": "alpha_ground_pick.onnx",
            "kind": "episodic",
            "duration_s": 2.8,
            "command": {"encoding": "phase", "period_s": 4, "end_phase": 0.7, "twist": "a phase"},
        },
        {
            "file": "roller_crouch.onnx",
            "kind": "episodic",
            "mode": "roller",
            "command": {"encoding": "phase", "period_s": 2, "end_phase": 0.5},
        },
        {"file": "ball_kick_left.onnx", "name": "kick_left", "kind": "episodic", "duration_s": 0.5},
        {"file": "ball_kick_right.onnx", "kind": "episodic", "duration_s": 0.5},
        {"file": "roulade.onnx", "kind": "episodic", "duration_s": 1, "chain": True},
    ],
}
"""Written from the published description of the schema, not copied from the official manifest."""


def save(path, nodes, weights, inputs, outputs, element=TensorProto.FLOAT):
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, shape) for name, shape in outputs.items()],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path)
    return path


def mlp(path, widths=(61, 512, 256, 128, 14), batch=1, obs="obs", dtype=np.float32, seed=0):
    """Random weights in the official networks' architecture."""
    random = np.random.default_rng(seed)
    nodes = []
    weights = {}
    value = obs
    for layer, shape in enumerate(pairwise(widths)):
        weights[f"w{layer}"] = random.normal(0, shape[0] ** -0.5, shape).astype(dtype)
        if layer:
            nodes.append(helper.make_node("Elu", [value], [value := f"a{layer}"]))
        nodes.append(helper.make_node("MatMul", [value, f"w{layer}"], [value := f"z{layer}"]))
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = {obs: [batch, widths[0]]}
    outputs = {value: [batch, widths[-1]]}
    return save(path, nodes, weights, inputs, outputs, element)


def lstm(path, hidden=32, batch=1):
    random = np.random.default_rng(0)
    shapes = {"w": (1, 4 * hidden, 61), "r": (1, 4 * hidden, hidden), "head": (hidden, 14)}
    weights = {name: random.normal(0, 0.3, s).astype(np.float32) for name, s in shapes.items()}
    nodes = [
        helper.make_node("Unsqueeze", ["obs", "axis"], ["x"]),
        helper.make_node(
            "LSTM",
            ["x", "w", "r", "", "", "h_in", "c_in"],
            ["", "h_out", "c_out"],
            hidden_size=hidden,
        ),
        helper.make_node("Squeeze", ["h_out", "axis"], ["y"]),
        helper.make_node("MatMul", ["y", "head"], ["actions"]),
    ]
    state = [1, batch, hidden]
    return save(
        path,
        nodes,
        weights | {"axis": np.array([0])},
        {"c_in": state, "obs": [batch, 61], "h_in": state},
        {"h_out": state, "c_out": state, "actions": [batch, 14]},
    )


def probe(path, first=47, offset=0.0):
    """Outputs fourteen values of its observation from index `first`, each plus `offset`."""
    nodes = [
        helper.make_node("Gather", ["obs", "columns"], ["seen"], axis=1),
        helper.make_node("Add", ["seen", "offset"], ["actions"]),
    ]
    weights = {"columns": np.arange(first, first + 14), "offset": np.array(offset, np.float32)}
    return save(path, nodes, weights, {"obs": [1, 61]}, {"actions": [1, 14]})


def install(folder, manifest=OFFICIAL_SET, network=probe):
    for entry in manifest["policies"]:
        network(folder / entry["file"])
    (folder / "manifest.json").write_text(json.dumps(manifest))
