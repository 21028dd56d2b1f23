"""btd: part of the API over Bluetooth LE, for when the network or the robot is broken."""
