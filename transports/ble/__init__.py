"""btd: serves part of the API over Bluetooth LE, for use when the network or robotd is down."""
