"""`robotctl view`: a 3D duck in the browser, drawn by viser.

`server` serves the page, `stage` lights it, and `duck` poses the parts in `duck_model`.
`world_view`, `robot_view` and `recording_view` each feed it from one source.
"""
