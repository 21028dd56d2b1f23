"""Reads and checks each settings file, for `robotctl configure` and `robotctl doctor`."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel

from ducklib.robotd_toml import read_both_layers, read_layer
from protocols import media_defaults
from protocols.base_models import unsupported_keys
from protocols.file_parsing import DocumentError, validate
from protocols.robotd_toml import RobotdToml
from protocols.services import Layout
from protocols.settings_layers import Layer, merge, parse_layers
from robotctl.diagnosis import settings_mistakes

MODELS = {
    "robotd.toml": "protocols.robotd_toml.RobotdToml",
    "updater.toml": "protocols.update_settings.UpdaterSettings",
    "configd.toml": "actors.config.settings.ConfigSettings",
    "flockd.toml": "protocols.flock_settings.FlockSettings",
    "tofd.toml": "actors.sensors.depth.settings.DepthSettings",
    "btd.toml": "transports.ble.settings.BleSettings",
    "padd.toml": "transports.gamepad.settings.PaddFile",
}


@dataclass(frozen=True)
class Checked:
    settings: BaseModel
    mistakes: tuple[str, ...]
    """None of these stops a daemon. Each begins with the name of its file."""
    unsupported: tuple[str, ...] = ()


def model_for(path: Path) -> type[BaseModel]:
    """Goes by the name, so `new-updater.toml` is updaterd's. Any other file is robotd's."""
    name = next((name for name in MODELS if Path(name).stem in path.name), "robotd.toml")
    model: type[BaseModel] = resolve_name(MODELS[name])
    return model


def check(path: Path, layout: Layout) -> Checked:
    """Raises DocumentError. Either layer of the robot's own robotd.toml is read with the other."""
    if model_for(path) is not RobotdToml:
        written = read_layer(path).load()
        settings = validate(model_for(path), written, str(path))
        found = settings_mistakes.find(settings, written, layout)
        return Checked(settings, tuple(f"{path}: {mistake}" for mistake in found))
    if path in (layout.base_settings, layout.owner_settings):
        base, owner = read_both_layers(layout)
    else:
        base, owner = read_layer(path), Layer()
    reading = parse_layers(RobotdToml, base, owner)
    owners = {}
    with contextlib.suppress(DocumentError):  # It is in `reading.ignored`.
        owners = owner.load()
    mistakes = [*reading.ignored, *reading.unknown]
    for mistake in settings_mistakes.find(reading.settings, merge(base.load(), owners), layout):
        table, _, rest = mistake.partition(".")
        is_owners = isinstance(owners.get(table), dict) and rest.startswith(tuple(owners[table]))
        mistakes.append(f"{owner.name if is_owners else base.name}: {mistake}")
    read = reading.settings
    media = media_defaults.complete(read.media, read.board.row, read.audio.device)
    in_effect = read.model_construct(read.model_fields_set, **dict(read) | {"media": media})
    return Checked(in_effect, tuple(mistakes), tuple(unsupported_keys(read)))
