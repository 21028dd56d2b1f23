"""A file reads the same whichever editor saved it, and a mistake is reported with its cause."""

import io
import json
import sys
import unicodedata

import pytest

from actors.config.settings import ConfigSettings
from ducklib.files import read_text
from protocols import policy_manifest
from protocols.capability_manifest import Manifest, microduck
from protocols.file_parsing import DocumentError, parse_json, parse_toml
from protocols.fleet_file import Fleet
from protocols.flock_settings import FlockSettings
from protocols.robot_settings import RobotSettings
from protocols.update_settings import UpdaterSettings
from robotctl import fleet
from robotctl.cli.exit_codes import CommandError
from robotctl.cli.secret_input import read_secret
from tests.support.daemon import PROJECT
from updater.release.signing import generate_key, load_key
from updater.trust import Keyring

FILES = {
    RobotSettings: "[safety]\ndeadman_ms = 300\nmax_vx = 1\n",
    ConfigSettings: (PROJECT / "deploy/config/configd.toml").read_text(),
    UpdaterSettings: (PROJECT / "deploy/config/updater.toml").read_text(),
    FlockSettings: '[bus]\ntopic_prefix = "pond"\n',
    Fleet: '[robots."küche"]\naddress = "ws://127.0.0.1"\n',
    policy_manifest.PolicyManifest: (PROJECT / "ducksim/policies/manifest.json").read_text(),
    Manifest: microduck("ada").model_dump_json(indent=1),
}
WAYS_OF_SAVING = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "carriage returns": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "stray spaces": lambda text: f"\n{text}\n".replace("\n", " \t\n").encode(),
}
each_way_of_saving = pytest.mark.parametrize("save", WAYS_OF_SAVING.values(), ids=WAYS_OF_SAVING)


def read(model, data):
    return (parse_json if "Manifest" in model.__name__ else parse_toml)(model, data, "the file")


def refusal(model, data):
    with pytest.raises(DocumentError, match=r"^the file: ") as refused:
        read(model, data if isinstance(data, bytes) else data.encode())
    return str(refused.value)


@each_way_of_saving
def test_settings_and_manifests_read_the_same(save):
    for model, text in FILES.items():
        assert read(model, save(text)) == read(model, text.encode())
    assert read(RobotSettings, save(FILES[RobotSettings])).safety.deadman_ms == 300


@each_way_of_saving
def test_keys_and_signatures_read_the_same(save, tmp_path):
    secret, public = generate_key(tmp_path / "mine")
    release = {"channel": "c", "version": "1.2.3", "url": "a", "sig_url": "b", "sha256": "0" * 64}
    data = json.dumps(release).encode()
    for path in (secret, public):
        path.write_bytes(save(path.read_text()))
    signature = bytes(load_key(secret).sign(data, prehash=True)).decode()
    # Spaces after a signature's trusted comment would change the signed bytes.
    signature = signature.encode() if save is WAYS_OF_SAVING["stray spaces"] else save(signature)
    manifest, signer = Keyring(public).manifest(data, signature)
    assert (manifest.version, signer) == ("1.2.3", "mine.pub")


def test_utf_16_as_powershell_writes_it_is_refused_by_every_reader(tmp_path, monkeypatch):
    secret, public = generate_key(tmp_path / "mine")
    for path in (secret, public):
        path.write_text(path.read_text(), "utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(secret.read_bytes())))
    for attempt in (
        lambda: load_key(secret),
        lambda: Keyring(public),
        lambda: read_text(public),
        lambda: read_secret("password"),
        lambda: read(Fleet, FILES[Fleet].encode("utf-16")),
    ):
        with pytest.raises(Exception, match="save it as UTF-8"):
            attempt()


@pytest.mark.parametrize("typed", [" pä ss", " pä ss\n", "\ufeff pä ss\r\nmore", " pä ss\rmore"])
def test_a_secret_is_its_first_line_with_its_spaces(typed, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    assert read_secret("password") == " pä ss"
    sys.stdin.buffer.read()
    with pytest.raises(CommandError, match="no password"):
        read_secret("password")


def test_a_policy_s_keywords_are_read_in_any_case():
    typed = b'{"kind": " Episodic", "slot": "WALK", "command": {"encoding": "Phase "}}'
    entry = read(policy_manifest.PolicyManifest, typed)
    assert (entry.kind, entry.slot, entry.command.encoding) == ("episodic", "walk", "phase")


def test_a_robot_is_found_however_its_accent_was_stored(tmp_path, monkeypatch):
    (tmp_path / "fleet.toml").write_text(unicodedata.normalize("NFD", FILES[Fleet]), "utf-8")
    monkeypatch.setenv("ROBOT_FLEET", str(tmp_path / "fleet.toml"))
    assert fleet.find("küche").url == "ws://127.0.0.1:8080/agent"


TOML_MISTAKES = {
    "[safety]\ndeadmann_ms = 1": "nearest valid one is 'safety.deadman_ms'",
    "[control]\ndeadman_ms = 300": "nearest valid one is 'safety.deadman_ms'",
    "[Safty]\ndeadman_ms = 300": "nearest valid one is 'safety'",
    '[safety]\ndeadman_ms = "300"': "a valid integer: write a number, with no quotes",
    "[safety]\ndeadman_ms = 300.0": "with no decimal point",
    "[safety]\ndeadman_ms = 300ms": "without its unit",
    "[safety]\nmax_vx = nan": "safety.max_vx: Input should be a finite",
    "[safety]\nmax_vx = 0,3": "(at line 2, column 11): write a decimal point",
    "[safety]\nmax_vx = .3": "a 0 before",
    "[safety]\nmax_vx =\n": "give it a value",
    "[safety]\nmax_vx: 1\n": "key = value",
    "[safety]\nmax_vx =\u00a01": "no-break space",
    "[safety]\nfall_gravity_z = \u22120.5": "minus sign",
    "[safety]\nlimp_fall = False": "in lower case",
    '[safety]\nlimp_fall = "false"': "true or false, with no quotes",
    "[bus]\nport = \u201chunter2\u201d": "left double quotation mark",
    "[bus]\nport = /dev/hunter2": "put text in double quotes",
    '[bus]\nport = "C:\\Users\\hunter2"': "Windows path",
    '[access]\nallow_users = "hunter2"': "write a list",
    "[robots.küche]": "accents in double quotes",
    "```toml\n[bus]\n```": "remove the ```",
    "// mine\n": "starts with #",
    "format_version = 2": "format_version: Input should be 1: a later release",
    'format_version = "1"': "with no quotes",
}
JSON_MISTAKES = {
    "": "the file is empty",
    '{"gain": 100,\n}': "comma",
    '// mine\n{"gain": 100}': "no comments",
    "{'gain': 100}": "double quotes",
    '{"chain": True}': "in lower case",
    '{"gain": 100, "kind": "a", "gain": 200}': "'gain' is given twice",
}


@pytest.mark.parametrize(
    ("model", "mistakes"),
    [(RobotSettings, TOML_MISTAKES), (policy_manifest.PolicyManifest, JSON_MISTAKES)],
)
def test_a_mistake_is_refused_with_its_cause_and_without_its_value(model, mistakes):
    for text, cause in mistakes.items():
        assert cause in refusal(model, text), text
        assert "hunter2" not in refusal(model, text)


def test_a_huge_or_deeply_nested_file_gets_a_short_error():
    for text, cause in {
        "a = " + "[" * 100_000: "nested too deeply",
        "a" + ".a" * 400_000 + " = 1": "nested too deeply",
        "".join(f"key{n} = 1\n" for n in range(10_000)): "and 9990 more",
        "k" * 500_000 + " = 1": "unknown key",
    }.items():
        message = refusal(RobotSettings, text)
        assert cause in message
        assert len(message) < 2000
