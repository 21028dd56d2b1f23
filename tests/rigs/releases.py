"""Builds real releases of this checkout. Only the first build is slow."""

import hashlib
import platform
import shutil
from dataclasses import replace
from pathlib import Path

from ducklib.file_lock import file_lock
from tests.rigs.tree import cache_folder
from updater.release import (
    build_spec,
    code_layer,
    dependency_layer,
    packing,
    runtime_layer,
    signing,
)
from updater.release.build_spec import LOCK_FILE, BuildSpec, compile_bytecode

CHECKOUT = Path(__file__).parents[2]
DAEMONS = code_layer.daemons_in(CHECKOUT)
_RUNTIME_RECIPE = ("deploy/launcher/python.sh", runtime_layer.__file__, build_spec.__file__)


def cached(name, recipe, stage):
    """The folder that `stage` fills. It is filled again only if a file in `recipe` changes."""
    digest = hashlib.sha256(b"".join((CHECKOUT / file).read_bytes() for file in recipe))
    layer = cache_folder() / f"{name}-{digest.hexdigest()[:12]}"
    partial = layer.with_name(f"{layer.name}.partial")
    layer.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(layer.with_name(f"{layer.name}.lock"), timeout_s=None):
        if not layer.exists():
            shutil.rmtree(partial, ignore_errors=True)
            stage(partial)
            partial.rename(layer)
    return layer


def with_compiler(spec):
    native = replace(spec, arch=platform.machine())

    def stage(layer):
        compiler = runtime_layer.fetch_runtime(native, layer)
        compile_bytecode(replace(native, compiler=compiler), layer, "runtime")

    if spec.debian_suite is None:
        return spec
    layer = cached(f"compiler-{spec.python}", _RUNTIME_RECIPE, stage)
    return replace(spec, compiler=layer / runtime_layer.INTERPRETER)


def staged_dependencies(spec):
    """The third-party layer. It is kept, as compiling it takes most of a build's time."""

    def stage(layer):
        if spec.compiler and spec.arch == platform.machine():
            shutil.copytree(spec.compiler.parents[2], layer)  # It is this same runtime.
        else:
            runtime_layer.stage_runtime(spec, layer)
        dependency_layer.stage_dependencies(spec, layer)

    recipe = (LOCK_FILE, "pyproject.toml", dependency_layer.__file__, *_RUNTIME_RECIPE)
    return cached(f"dependencies-{spec.arch}-{spec.python}", recipe, stage)


class Publisher:
    """Builds releases into `folder`, signed with a new key whose public half is `public_key`."""

    def __init__(self, scratch, folder=None, python="3.13", arch=None):
        self.folder = folder or scratch / "published"
        self._scratch = scratch
        self._python = python
        self._arch = arch or platform.machine()
        secret, self.public_key = signing.generate_key(scratch / "release")
        self._key = signing.load_key(secret)

    def publish(self, version, edit=None, level=1):
        """Return the manifest's path. `edit` may first change the project's staged files."""
        spec = BuildSpec(CHECKOUT, version, self._arch, self._python, f"rev-{version}")
        spec = with_compiler(spec)
        layer = self._scratch / "code"
        shutil.rmtree(layer, ignore_errors=True)
        code_layer.stage_code(spec, layer)
        if edit:
            edit(layer)
            compile_bytecode(spec, layer)
        manifest = packing.pack(spec, layer, staged_dependencies(spec), self.folder, level=level)
        signing.sign(manifest, self._key)
        return manifest
