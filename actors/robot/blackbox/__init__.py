"""The last half minute of the control loop, kept so that it can be run again.

The control actor's `recorder` sends footage to the desk's `archivist`, which keeps a `reel` of it.
After an incident a `scribe`, hired for the job, writes the reel to the `shelf` as an `mcap_file`.
"""
