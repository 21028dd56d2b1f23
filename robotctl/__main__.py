"""The entry point of the `robotctl` program. It turns errors into messages and exit codes."""

import io
import sys

from robotctl.cli import fast_startup, quick_stop


def main() -> None:
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(130)


def _run() -> None:
    fast_startup.begin()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if quick_stop.run(sys.argv[1:]):
        return

    from robotctl.cli import command_tree, exit_codes, output

    try:
        command_tree.app(prog_name="robotctl")
    except Exception as error:
        if not (diagnosis := exit_codes.diagnose(error)):
            raise
        message, status = diagnosis
        output.note(*(f"robotctl: {line}" for line in message.split("\n")))
        sys.exit(status)


if __name__ == "__main__":
    main()
