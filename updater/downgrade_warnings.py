"""Says what the owner has stored that an older release will not read."""

from pathlib import Path

from ducklib.files import read_record, read_settings
from ducklib.robotd_toml import read_layer
from protocols.calibration import Calibration, CalibrationRecord
from protocols.file_parsing import DocumentError
from protocols.release import CALIBRATION, OWNER_SETTINGS, VERSION_FILE, VersionFile
from protocols.settings_layers import protected_keys
from updater.component import InstalledComponent


def warnings_for(component: InstalledComponent, leaving: str | None, version: str) -> list[str]:
    """One warning for each file that the release `leaving` obeys, and `version` does not."""
    if leaving is None:
        return []
    layout = component.layout
    store = component.store
    unread = _files_read_by(store.path(leaving)) - _files_read_by(store.path(version))
    warnings = []
    if OWNER_SETTINGS in unread and (lost := _describe_settings(layout.owner_settings)):
        advice = (
            f'copy what you need to {layout.base_settings}, check with "robotctl configure" '
            "that this release knows each key, and restart the services"
        )
        warnings.append(f"{version} ignores {layout.owner_settings}, so {lost}: {advice}")
    if CALIBRATION in unread and _is_calibrated(layout.state / CALIBRATION):
        warnings.append(f"{version} ignores the calibration, so joints and IMU are uncorrected")
    return warnings


def _files_read_by(release: Path) -> set[str]:
    try:
        return set(read_settings(VersionFile, release / VERSION_FILE).reads)
    except DocumentError:
        return set()


def _is_calibrated(path: Path) -> bool:
    try:
        record = read_record(CalibrationRecord, path)
    except DocumentError:  # The release that is leaving does not apply it either.
        return False
    return record is not None and record.current != Calibration()


def _describe_settings(path: Path) -> str | None:
    try:
        tables = read_layer(path).load()
    except DocumentError:
        return "any limits in it are lost"
    if limits := protected_keys(tables):
        return f"these limits are lost, with its other settings: {', '.join(limits)}"
    return "its settings are lost" if tables.keys() - {"format_version"} else None
