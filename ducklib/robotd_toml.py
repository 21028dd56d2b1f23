"""Reads robotd.toml, with the owner's layer over it. Each daemon passes a model of its tables."""

from pathlib import Path

from ducklib.files import read_if_present
from protocols.file_parsing import DocumentError, M
from protocols.services import Layout
from protocols.settings_layers import Layer, ParsedLayers, parse_layers


def read_robotd_toml(model: type[M], layout: Layout) -> M:
    """Raises DocumentError. The mistakes that do not stop a daemon are reported by robotd."""
    return read_layers(model, layout).settings


def read_layers(model: type[M], layout: Layout) -> ParsedLayers[M]:
    return parse_layers(model, *read_both_layers(layout))


def read_both_layers(layout: Layout) -> tuple[Layer, Layer]:
    return read_layer(layout.base_settings), read_layer(layout.owner_settings)


def read_layer(path: Path) -> Layer:
    try:
        return Layer(str(path), read_if_present(path) or b"")
    except DocumentError as error:
        return Layer(str(path), error)
