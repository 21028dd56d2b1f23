"""Builds real releases of this checkout for this machine. Only the first build is slow."""

import platform
import shutil
from pathlib import Path

from tests.rigs.tree import PYTHON
from updater.release import code_layer, dependency_layer, packing, signing
from updater.release.build_spec import BuildSpec, compile_bytecode

CHECKOUT = Path(__file__).parents[2]
DAEMONS = code_layer.daemons_in(CHECKOUT)


class Publisher:
    """Builds releases into `folder`, signed with a new key whose public half is `public_key`."""

    def __init__(self, scratch, folder=None, python=PYTHON):
        self.folder = folder or scratch / "published"
        self._scratch = scratch
        self._python = python
        secret, self.public_key = signing.generate_key(scratch / "release")
        self._key = signing.load_key(secret)
        self._dependencies = scratch / "dependencies"

    def publish(self, version, edit=None, level=1):
        """Return the manifest's path. `edit` may first change the project's staged files."""
        spec = BuildSpec(CHECKOUT, version, platform.machine(), self._python, f"rev-{version}")
        if not self._dependencies.exists():
            dependency_layer.stage_dependencies(spec, self._dependencies)
        layer = self._scratch / "code"
        shutil.rmtree(layer, ignore_errors=True)
        code_layer.stage_code(spec, layer)
        if edit:
            edit(layer)
            compile_bytecode(spec, layer)
        manifest = packing.pack(spec, layer, self._dependencies, self.folder, level=level)
        signing.sign(manifest, self._key)
        return manifest
