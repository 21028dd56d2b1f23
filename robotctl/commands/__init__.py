"""One file here is one command, named after the file and imported only when it is used.

A file defines either a function `command`, as `quack.py` does, or a group `app = typer.Typer()`,
as `robot.py` does. Docstrings are the help. `--help` imports every file, so import anything heavy
or Linux-only inside the function that needs it. A command never prompts: it demands `--yes`.

    def command(name: str, as_json: Json = False) -> None:
        '''Rename the robot.'''
        info = call(SET_NAME, SetName(name=name))
        show(info, as_json, f"the robot is now {info.name}")

`robotctl.cli.target` reaches the robot that the global flags choose:

    call(ROW, params)                      one typed call, to whichever service owns the row
    stream(ROW, EVENT, params)             a subscription, silent or not, as an iterator
    with connect(UPDATERD) as updaterd:    several calls, or progress during one
        updaterd.on(PROGRESS, draw)
        updaterd.call(APPLY, params)
    layout(), named_root()                 the robot's files; `--root` as it was given

`robotctl.cli.output` has `Json`, `show`, `say`, `note` and `columns`, which make text safe for a
terminal. Pass text through its `safe` before printing it any other way.

Let errors rise. `robotctl.cli.exit_codes` turns an RpcError, an OSError, a DocumentError or a
model's ValidationError into a message and upstream's exit code. For any other ending, raise its
`CommandError(message, Exit.REFUSED)`.
"""
