"""Findings on the camera, the depth sensor, the radio and the network."""

from collections.abc import Iterator

from protocols import media, tof
from protocols.errors import Code, RpcError, UnreachableError
from protocols.net import LinkState
from robotctl.diagnosis.finding import Finding, denied, fail, ok, unchecked, warn
from robotctl.diagnosis.snapshot import Snapshot

WEAK_SIGNAL = 30


def examine(survey: Snapshot) -> Iterator[Finding]:
    yield from (_camera(survey), *_audio(survey), _depth(survey), _radio(survey), _wifi(survey))
    yield from _flock(survey)


def _camera(survey: Snapshot) -> Finding:
    part = "the camera"
    if not isinstance(survey.camera, RpcError):
        return ok(part, "takes {}x{} pictures".format(*survey.camera))
    if isinstance(survey.media, RpcError):
        return unchecked(part, "mediad")
    if survey.camera.code == Code.PERMISSION_DENIED:
        return denied(part)
    silent = isinstance(survey.camera, UnreachableError)
    says = "gave no picture in time" if silent else f"gives {survey.camera.message}"
    return fail(part, says, "check its ribbon cable, and [media.camera] in robotd.toml")


def _audio(survey: Snapshot) -> Iterator[Finding]:
    """They are not opened for a test, so only a failure in use is known."""
    if isinstance(status := survey.media, media.Status):
        for part, device in (
            ("the microphone", status.microphone),
            ("the speaker", status.speaker),
        ):
            if device.reason:
                next_step = "check its cable, and [media.audio] in robotd.toml"
                yield warn(part, f"failed when last used: {device.reason}", next_step)


def _depth(survey: Snapshot) -> Finding:
    part, depth = "the depth sensor", survey.depth
    if isinstance(depth, RpcError):
        return unchecked(part, "tofd")
    if isinstance(depth, tof.Streaming):
        cause, next_step = depth.unavailable or "no frame came", "check its cable, and tofd.toml"
        if depth.sensor:
            return fail(part, f"is not ranging: {cause}", next_step)
        return warn(part, f"was not found: {cause}", f"if one is fitted, {next_step}")
    good = sum(status == tof.EMPTY or status in tof.VALID_STATUSES for status in depth.status)
    says = f"measures {good} of {tof.ZONES} zones"
    if good < tof.ZONES / 2:
        return warn(part, says, "clean its window, and try it out of sunlight")
    return ok(part, says)


def _radio(survey: Snapshot) -> Finding:
    part, pads = "the Bluetooth radio", survey.pads
    if isinstance(pads, RpcError):
        return unchecked(part, "configd")
    if pads.unavailable:
        next_step = 'see "systemctl status bluetooth" and "rfkill"'
        return fail(part, f"is unavailable: {pads.unavailable}", next_step)
    return ok(part, f"answers; gamepads connected: {sum(pad.connected for pad in pads.pads)}")


def _wifi(survey: Snapshot) -> Finding:
    part, wifi = "the network", survey.wifi
    if isinstance(wifi, RpcError):
        return unchecked(part, "configd")
    if wifi.state is LinkState.UNAVAILABLE:
        next_step = 'see "systemctl status NetworkManager" and "rfkill"'
        return fail(part, f"is unavailable: {wifi.reason or 'there is no wifi'}", next_step)
    if wifi.state is not LinkState.CONNECTED:
        return warn(
            part, f"is {wifi.state}", 'run "robotctl net scan", then "robotctl net connect"'
        )
    if not (address := wifi.ip4 or wifi.ip6):
        return fail(part, f"gave no address on {wifi.ssid}", "check the router's DHCP")
    if wifi.signal is not None and wifi.signal < WEAK_SIGNAL:
        return warn(part, f"is weak: {wifi.signal}% on {wifi.ssid}", "move nearer to the router")
    return ok(part, f"is {wifi.ssid}, as {address}")


def _flock(survey: Snapshot) -> Iterator[Finding]:
    if isinstance(status := survey.flock, RpcError):
        yield unchecked("the flock", "flockd")
    elif status.connected and not status.problem:
        yield ok("the flock", f"is {status.flock}, on {status.broker}")
    elif status.flock or status.problem:
        says = f"has a problem: {status.problem or 'the broker is not connected'}"
        yield warn("the flock", says, 'check the broker, or run "robotctl flock leave"')
