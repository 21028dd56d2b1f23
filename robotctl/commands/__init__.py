"""robotctl's commands. Each file is the command of that name, and is imported only when used.

A file defines either a function `command`, as `quack.py` does, or a group `app = typer.Typer()`,
as `robot.py` does. A function's docstring is its help. `--help` imports every file, so import
anything heavy or Linux-only inside the function that needs it. A dangerous command requires
`--yes`. Only `calibrate` prompts, as it guides a person through its poses.

    def command(name: str, as_json: Json = False) -> None:
        '''Rename the robot.'''
        info = call(SET_NAME, SetName(name=name))
        show(info, as_json, f"the robot is now {info.name}")

`robotctl.cli.target` reaches the robot that the global flags choose:

    call(METHOD, params)                   one typed call, to the service that owns the method
    stream(METHOD, EVENT, params)          a subscription, as an iterator
    with connect(UPDATERD) as updaterd:    several calls, or progress during one
        updaterd.on(PROGRESS, draw)
        updaterd.call(APPLY, params)
    layout(), named_root()                 the robot's files; `--root` as it was given

`robotctl.cli.output` has `Json`, `show`, `say`, `note` and `columns`, which make text safe for a
terminal. Pass text through its `safe` before printing it any other way.

Let errors propagate. `robotctl.cli.exit_codes` turns an RpcError, an OSError, a DocumentError
or a ValidationError into a message and an exit code. For any other failure, raise its
`CommandError(message, Exit.REFUSED)`.
"""
