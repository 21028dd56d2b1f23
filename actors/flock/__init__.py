"""flockd: makes this robot a member of a flock, a group of robots that talk over MQTT.

In a run, the members find a ball and the nearest kicks it. The robot that starts it coordinates.
"""
