"""Carries JSON-RPC and a flock's (robot group's) messages by MQTT. paho loads on first use."""
