"""Turns commands into joint targets, by running ONNX policies. Importing this is free."""
