"""Checks the camera, audio, depth sensor, Bluetooth radio, wifi and flock connection."""

from collections.abc import Iterator

from protocols import media, tof
from protocols.errors import Code, RpcError, UnreachableError
from protocols.net import LinkState
from robotctl.diagnosis.finding import Finding, denied, fail, ok, unchecked, warn
from robotctl.diagnosis.snapshot import Snapshot

WEAK_SIGNAL_PERCENT = 30


def examine(snapshot: Snapshot) -> Iterator[Finding]:
    yield from (
        _camera(snapshot),
        *_audio(snapshot),
        _depth(snapshot),
        _radio(snapshot),
        _wifi(snapshot),
    )
    yield from _flock(snapshot)


def _camera(snapshot: Snapshot) -> Finding:
    part = "the camera"
    if not isinstance(snapshot.camera, RpcError):
        return ok(part, "takes {}x{} pictures".format(*snapshot.camera))
    if isinstance(snapshot.media, RpcError):
        return unchecked(part, "mediad")
    if snapshot.camera.code == Code.PERMISSION_DENIED:
        return denied(part)
    silent = isinstance(snapshot.camera, UnreachableError)
    says = "gave no picture in time" if silent else f"gives {snapshot.camera.message}"
    return fail(part, says, "check its ribbon cable, and [media.camera] in robotd.toml")


def _audio(snapshot: Snapshot) -> Iterator[Finding]:
    """`robotctl doctor` does not open the audio devices, so it reports only their last failure."""
    if isinstance(status := snapshot.media, media.Status):
        devices = {"the microphone": status.microphone, "the speaker": status.speaker}
        for part, device in devices.items():
            if device.reason:
                next_step = "check its cable, and [media.audio] in robotd.toml"
                yield warn(part, f"failed when last used: {device.reason}", next_step)


def _depth(snapshot: Snapshot) -> Finding:
    part = "the depth sensor"
    if isinstance(depth := snapshot.depth, RpcError):
        return unchecked(part, "tofd")
    if isinstance(depth, tof.Streaming):
        cause = depth.unavailable or "no frame came"
        next_step = "check its cable, and tofd.toml"
        if depth.sensor:
            return fail(part, f"is not ranging: {cause}", next_step)
        return warn(part, f"was not found: {cause}", f"if one is fitted, {next_step}")
    good = len([zone for zone in depth.status if zone == tof.EMPTY or zone in tof.VALID_STATUSES])
    says = f"measures {good} of {tof.ZONES} zones"
    if good < tof.ZONES / 2:
        return warn(part, says, "clean its window, and try it out of sunlight")
    return ok(part, says)


def _radio(snapshot: Snapshot) -> Finding:
    part = "the Bluetooth radio"
    if isinstance(pads := snapshot.pads, RpcError):
        return unchecked(part, "configd")
    if pads.unavailable:
        next_step = 'see "systemctl status bluetooth" and "rfkill"'
        return fail(part, f"is unavailable: {pads.unavailable}", next_step)
    connected = [pad for pad in pads.pads if pad.connected]
    return ok(part, f"answers; gamepads connected: {len(connected)}")


def _wifi(snapshot: Snapshot) -> Finding:
    part = "the network"
    if isinstance(wifi := snapshot.wifi, RpcError):
        return unchecked(part, "configd")
    if wifi.state is LinkState.UNAVAILABLE:
        next_step = 'see "systemctl status NetworkManager" and "rfkill"'
        return fail(part, f"is unavailable: {wifi.reason or 'there is no wifi'}", next_step)
    if wifi.state is not LinkState.CONNECTED:
        next_step = 'run "robotctl net scan", then "robotctl net connect"'
        return warn(part, f"is {wifi.state}", next_step)
    if not (address := wifi.ip4 or wifi.ip6):
        return fail(part, f"gave no address on {wifi.ssid}", "check the router's DHCP")
    if wifi.signal is not None and wifi.signal < WEAK_SIGNAL_PERCENT:
        return warn(part, f"is weak: {wifi.signal}% on {wifi.ssid}", "move nearer to the router")
    return ok(part, f"is {wifi.ssid}, as {address}")


def _flock(snapshot: Snapshot) -> Iterator[Finding]:
    if isinstance(status := snapshot.flock, RpcError):
        yield unchecked("the flock", "flockd")
    elif status.connected and not status.problem:
        yield ok("the flock", f"is {status.flock}, on {status.broker}")
    elif status.flock or status.problem:
        says = f"has a problem: {status.problem or 'the broker is not connected'}"
        yield warn("the flock", says, 'check the broker, or run "robotctl flock leave"')
