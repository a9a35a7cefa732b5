"""`holdwire completion`."""

from typing import Annotated, Literal

import typer
from typer.completion import get_completion_script  # type: ignore[attr-defined]  # it has no `__all__`

from holdwire.cli import COMPLETE, output

# Typer's own script loses its place at a colon, where bash ends a word and an agent's name goes on.
_BASH = f"""\
_holdwire() {{
    local IFS=$'\\n' line=${{COMP_LINE:0:COMP_POINT}}
    local word=${{line##*[ =]}}
    COMPREPLY=($(env COMP_WORDS="$line''" COMP_CWORD=-1 {COMPLETE}=complete_bash holdwire))
    COMPREPLY=("${{COMPREPLY[@]#"${{word%"$2"}}"}}")
}}
complete -o default -F _holdwire holdwire"""


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL")]) -> None:
    """Print the script that makes bash, zsh or fish complete commands, options, agents and ids.

    \b
    In ~/.bashrc:                   eval "$(holdwire completion bash)"
    In ~/.zshrc, after compinit:    eval "$(holdwire completion zsh)"
    In ~/.config/fish/config.fish:  source (holdwire completion fish | psub)
    """
    if shell == "bash":
        output.say(_BASH)
    else:
        output.say(get_completion_script(prog_name="holdwire", complete_var=COMPLETE, shell=shell))
