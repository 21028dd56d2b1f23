"""The black box: keeps the control loop's last 30 s of input, so that they can be replayed.

In the control actor, `recorder` groups `entries` into segments and sends them to the socket actor,
where `save_scheduler` keeps them in a `ring_buffer`. After an incident it starts a `writer` worker,
which saves them as an `mcap_file`. `retention` deletes old files.
"""
