"""Runs in the guest, on the release's Python. Captures from the kernel's vivid driver."""

import fcntl
import json
import time
from pathlib import Path

from actors.sensors.camera import media_graph, videodev2
from actors.sensors.camera.multi_planar_capture import BUFFERS, MultiPlanarCapture
from protocols.services import Layout

BRIGHTNESS = 0x00980900

entities = media_graph.list_entities(Layout(Path("/")))
(device,) = (Path(each.node) for each in entities if each.name.endswith("vid-cap"))
seen = {"bars": [], "ages_s": []}
for brightness in (128, 64):  # The second capture shows that the first released the device.
    with device.open("r+b", buffering=0) as controls:
        fcntl.ioctl(controls, videodev2.VIDIOC_S_CTRL, videodev2.Control(BRIGHTNESS, brightness))
    capture = MultiPlanarCapture(device, 640, 360)
    frames = [capture.read() for _ in range(3 * BUFFERS)]
    capture.close()
    seen["bars"].append(frames[-1].rows[340, 81::160].tolist())
    seen["ages_s"].append(time.monotonic() - frames[-1].timestamp)
try:
    MultiPlanarCapture(device, 648, 368)
except ValueError as error:
    seen["refusal"] = str(error)
print(json.dumps(seen))
