"""The head's camera: its settings, its lens, its exposure, and finding it with media-ctl."""

import numpy as np
import pytest

from actors.sensors.camera import auto_exposure, head_camera, settings_loader
from actors.sensors.camera.intrinsics import lens_and_source
from actors.sensors.camera.multi_planar_capture import UyvyFrame
from actors.sensors.camera.undistortion import Undistortion
from ducklib.files import replace_file
from protocols.boards import BOARDS
from protocols.services import Layout
from tests.support.camera_scenes import ball_finder, duck_at, scene_of, true_ball_position

LENSES = pytest.mark.parametrize("board", ["zero3", "beta"])
TOPOLOGY = """\
Device topology
- entity 1: rkisp-isp-subdev (4 pads, 7 links)
            type V4L2 subdev subtype Unknown flags 0
            device node name /dev/v4l-subdev0
\tpad0: Sink

- entity 6: rkisp_selfpath (1 pad, 1 link)
            type Node subtype V4L flags 0
            device node name /dev/video0

- entity 12: rkisp_mainpath (1 pad, 1 link)
             type Node subtype V4L flags 0
             device node name /dev/video1

- entity 70: m00_b_{} (1 pad, 1 link, 0 routes)
             type V4L2 subdev subtype Sensor flags 0
             device node name /dev/v4l-subdev3
"""


def settings_from(root, text):
    replace_file(Layout(root).base_settings, text.encode())
    return settings_loader.load(Layout(root))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", (640, 360, 30, 800, 90, 62.2, "family")),
        ('board.version = "beta"\n[media.intrinsics]', (640, 360, 30, 800, 0, 85.2, "family")),
        ('media.quality = "720p15"', (1280, 720, 15, 1000, 90, 62.2, "family")),
        (
            'media = {sensor = "gc2093", bitrate = 3000000}',
            (640, 360, 30, 3000, 90, 85.2, "family"),
        ),
        ("media.camera = {rotate = 270, fov_deg = 70}", (640, 360, 30, 800, 270, 70, "fov_deg")),
        ('media.camera.device = "/dev/video4"', (640, 480, 30, 1500, 0, 75, "fov_deg")),
        (
            "media.intrinsics = {width = 1280, height = 720, fx = 9e2, fy = 9e2, cx = 1, cy = 1}",
            (640, 360, 30, 800, 90, 62.2, "robot"),
        ),
    ],
)
def test_the_board_gives_the_defaults_and_the_file_overrides_them(root, text, expected):
    settings = settings_from(root, text)
    keys = ("width", "height", "fps", "bitrate_kbps", "rotate", "fov_deg")
    camera = (getattr(settings.camera, key) for key in keys)
    assert (*camera, lens_and_source(settings)[1]) == expected


def test_a_usb_camera_that_needed_no_setting_still_needs_none(root):
    device = root / "sys/class/video4linux/video0/device"
    device.mkdir(parents=True)
    (device / "driver").symlink_to("../../../../bus/usb/drivers/uvcvideo")
    camera = settings_from(root, "").camera
    assert (camera.device, camera.width, camera.height) == ("/dev/video0", 640, 480)
    assert settings_from(root, 'media.camera.device = "head"').camera.device == "head"


def test_the_led_and_the_sound_devices_follow_the_board_and_the_audio_table(root):
    text = 'board.version = "beta"\naudio.device = "hw:1"\nmedia.audio.speaker = "dmix"'
    settings = settings_from(root, text)
    assert settings.web.indicator_led == "face:cam:red"
    assert (settings.audio.microphone, settings.audio.speaker) == ("hw:1", "dmix")
    assert settings_from(root, "").web.indicator_led is None


@LENSES
def test_undistortion_inverts_opencvs_model(board):
    lens = BOARDS[board].camera.lens
    k1, k2, p1, p2, k3 = lens.distortion
    rays = np.random.default_rng(0).uniform((-0.6, -0.35), (0.6, 0.25), (200, 2))
    x, y = rays.T
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    u = lens.fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + lens.cx
    v = lens.fy * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y) + lens.cy
    pixels = np.column_stack((u, v))
    assert Undistortion(lens).upright(pixels) == pytest.approx(rays, abs=1e-4)
    clockwise = np.column_stack((-y, x))
    assert Undistortion(lens, 90).upright(pixels) == pytest.approx(clockwise, abs=1e-4)


@LENSES
def test_a_ball_is_placed_through_each_lens(board):
    camera = BOARDS[board].camera
    side = 0.15 if camera.rotate else 0.7
    for ahead, left, pitch in ((0.4, side, 0.4), (0.6, -side, 0.1), (1.0, 0, 0.5), (0.08, 0.2, 1)):
        scene = scene_of((ahead, ahead * left), duck_at(pitch=pitch))
        ball = ball_finder(camera)(scene)
        bearing, elevation, distance = true_ball_position(scene)
        assert (ball.bearing, ball.elevation) == pytest.approx((bearing, elevation), abs=0.01)
        assert ball.distance == pytest.approx(distance, rel=0.06)


@pytest.mark.parametrize(
    ("light_needed", "lines", "gain"), [(100, 100, 1), (3600, 600, 6), (1e6, 1200, 11)]
)
def test_exposure_spends_the_shutter_then_gain_then_a_long_shutter(light_needed, lines, gain):
    control = auto_exposure.AutoExposure()
    assert control.setting == (600, 4 * 256)
    for step in range(40):
        light = control.setting.lines * control.setting.gain / 256
        control.update(min(255, auto_exposure.TARGET_LUMA * (light / light_needed) ** 0.6), step)
    assert control.setting == pytest.approx((lines, gain * 256), rel=0.25)


class DarkCapture:
    """The real capture is tested on the kernel's vivid driver, in tests/vm."""

    def __init__(self, device, width, height):
        assert device.name == "video1"
        self.frame = UyvyFrame(np.tile(np.uint8((128, 20)), (height, width)), 0.0, False)

    def read(self):
        return self.frame

    def close(self):
        pass


@pytest.fixture
def fit_sensor(root, monkeypatch):
    """Puts in place a media-ctl that lists a sensor. Returns the list of controls that are set."""

    def fit(name):
        script = f'#!/bin/sh\necho "$4" > {root}/mode\necho "{TOPOLOGY.format(name)}"\n'
        for path in ("media-ctl", "dev/media0", "dev/v4l-subdev3"):
            replace_file(root / path, script.encode())
        (root / "media-ctl").chmod(0o755)
        controls = []
        monkeypatch.setenv("PATH", str(root))
        monkeypatch.setattr(head_camera, "MultiPlanarCapture", DarkCapture)
        monkeypatch.setattr("fcntl.ioctl", lambda _, __, control: controls.append(control.value))
        return controls

    return fit


@pytest.mark.parametrize(
    ("board", "sensor", "written"),
    [("zero3", "imx219 2-0010", [600, 1024, 655, 2816]), ("beta", "gc2093 2-0037", [])],
)
def test_the_mode_is_set_and_the_exposure_only_on_the_zero3(
    root, fit_sensor, board, sensor, written
):
    controls = fit_sensor(sensor)
    settings = settings_from(root, f'board.version = "{board}"').camera
    frame, _ = head_camera.Camera(Layout(root), settings).expose().develop(640, 360)
    assert (root / "mode").read_text() == f'"m00_b_{sensor}":0[fmt:SRGGB10_1X10/1920x1080]\n'
    assert (frame.width, frame.height, controls) == (640, 360, written)


def test_an_opening_starts_from_the_last_exposure_unless_that_is_damaged(root, fit_sensor):
    controls = fit_sensor("imx219 2-0010")
    settings = settings_from(root, "").camera
    camera = head_camera.Camera(Layout(root), settings)
    camera.expose()
    camera.close()
    head_camera.Camera(Layout(root), settings)
    (root / "run/mediad/exposure.json").write_text('{"light": 0}')
    head_camera.Camera(Layout(root), settings)
    assert controls == [600, 1024, 655, 2816, 655, 2816, 600, 1024]


def test_a_missing_sensor_another_boards_and_a_missing_media_ctl_are_named(root, fit_sensor):
    settings = settings_from(root, "").camera
    with pytest.raises(ValueError, match=r"no imx219 was found.*For a USB camera"):
        head_camera.Camera(Layout(root), settings)
    fit_sensor("gc2093 2-0037")
    with pytest.raises(ValueError, match="m00_b_gc2093 2-0037, and not the expected imx219"):
        head_camera.Camera(Layout(root), settings)
    (root / "media-ctl").unlink()
    with pytest.raises(OSError, match="v4l-utils"):
        head_camera.Camera(Layout(root), settings)
