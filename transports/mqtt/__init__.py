"""The flock's bus, and JSON-RPC, over an MQTT broker. paho loads only once it connects."""
