"""Carries flock messages and JSON-RPC through an MQTT broker. paho is imported on first use."""
