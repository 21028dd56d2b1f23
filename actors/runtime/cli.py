"""Parses the command-line options that every daemon has, and starts the daemon."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from actors.runtime import log_setup
from ducklib.unused_imports import deferred, hidden
from protocols import build_info
from protocols.services import ROOT_VARIABLE, Layout, Service

_AIOHTTP_CLIENT = (
    *("client", "client_middlewares", "client_middleware_digest_auth"),
    *("connector", "cookiejar", "formdata", "resolver", "tracing"),
)


def run_service(service: Service, arguments: list[str]) -> NoReturn:
    with hidden("bz2", "lzma"):  # For archives, which no daemon makes or unpacks with shutil.
        import_module("shutil")
    parser = argparse.ArgumentParser(prog=service.name, description=service.summary)
    parser.add_argument("--version", action="version", version=f"%(prog)s {build_info.describe()}")
    parser.add_argument(
        "--root",
        type=Path,
        default=os.environ.get(ROOT_VARIABLE) or "/",
        help=f"the folder to use as / (default: ${ROOT_VARIABLE}, or /)",
    )
    parser.add_argument("--socket", type=Path, help="listen here instead")
    parser.add_argument("--self-test", action="store_true", help="load the code, and exit")
    options = parser.parse_args(arguments)
    if sys.platform != "linux":
        parser.error("the daemons run on Linux only")
    try:
        log_setup.configure()
    except ValueError as error:
        parser.error(str(error))

    # numpy and onnxruntime read these variables when they load. OpenBLAS must start no threads,
    # because this process forks its workers, and forking a process with threads is unsafe.
    os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    import_libraries(service)
    from actors.runtime import launcher  # Imported late, because it loads only on Linux.

    if options.self_test:
        launcher.self_test(service)
        sys.exit(0)
    status = launcher.run(service, Layout(options.root.absolute()), options.socket)
    # End as a forked worker does. Python's own clean-up would wait for a device's thread, and
    # report each task of a one-process service as destroyed.
    os._exit(status)


def import_libraries(service: Service) -> None:
    """Import the libraries that the workers share, less what they load for unused features."""
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    with deferred("importlib.metadata", "logging.config", "secrets", "zipfile"):
        import_module("actors.runtime.thespian_transport")
        # pydantic imports the rest of itself when it builds its first validator.
        import_module("pydantic").TypeAdapter(int)
    if service.serves_http:
        with deferred("urllib.request", *(f"aiohttp.{name}" for name in _AIOHTTP_CLIENT)):
            import_module("aiohttp.web")
    else:
        with hidden("ssl"):
            import_module("asyncio")
