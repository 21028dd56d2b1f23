"""Builds real releases of this checkout for this machine. Only the first build is slow."""

import hashlib
import platform
import shutil
from pathlib import Path

from ducklib.file_lock import file_lock
from tests.rigs.tree import PYTHON, cache_folder
from updater.release import build_spec, code_layer, dependency_layer, packing, signing
from updater.release.build_spec import LOCK_FILE, BuildSpec, compile_bytecode

CHECKOUT = Path(__file__).parents[2]
DAEMONS = code_layer.daemons_in(CHECKOUT)


def staged_dependencies(spec):
    """The third-party layer. It is kept, as compiling it takes most of a build's time."""
    recipe = (LOCK_FILE, "pyproject.toml", dependency_layer.__file__, build_spec.__file__)
    digest = hashlib.sha256(b"".join((CHECKOUT / file).read_bytes() for file in recipe))
    layer = cache_folder() / f"dependencies-{spec.python}-{digest.hexdigest()[:12]}"
    partial = layer.with_name(f"{layer.name}.partial")
    layer.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(layer.with_name(f"{layer.name}.lock"), timeout_s=None):
        if not layer.exists():
            shutil.rmtree(partial, ignore_errors=True)
            dependency_layer.stage_dependencies(spec, partial)
            partial.rename(layer)
    return layer


class Publisher:
    """Builds releases into `folder`, signed with a new key whose public half is `public_key`."""

    def __init__(self, scratch, folder=None, python=PYTHON):
        self.folder = folder or scratch / "published"
        self._scratch = scratch
        self._python = python
        secret, self.public_key = signing.generate_key(scratch / "release")
        self._key = signing.load_key(secret)

    def publish(self, version, edit=None, level=1):
        """Return the manifest's path. `edit` may first change the project's staged files."""
        spec = BuildSpec(CHECKOUT, version, platform.machine(), self._python, f"rev-{version}")
        layer = self._scratch / "code"
        shutil.rmtree(layer, ignore_errors=True)
        code_layer.stage_code(spec, layer)
        if edit:
            edit(layer)
            compile_bytecode(spec, layer)
        manifest = packing.pack(spec, layer, staged_dependencies(spec), self.folder, level=level)
        signing.sign(manifest, self._key)
        return manifest
