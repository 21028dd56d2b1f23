"""`robotctl completions`: prints a shell's tab-completion script."""

from typing import Literal


def command(shell: Literal["bash", "zsh", "fish", "powershell"]) -> None:
    """Print a tab-completion script. For bash: eval "$(robotctl completions bash)"."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    variable = "_ROBOTCTL_COMPLETE"
    print(get_completion_script(prog_name="robotctl", complete_var=variable, shell=shell))
