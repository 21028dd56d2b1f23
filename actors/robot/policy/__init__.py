"""Turns commands into joint targets, by running ONNX policies."""
