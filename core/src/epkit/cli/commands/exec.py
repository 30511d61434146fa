"""`epkit exec`."""

import os
import sys
from pathlib import Path

import click

from epkit import alias


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as with python -m.")
@click.argument("script")
@click.argument("args", nargs=-1)
def command(is_module: bool, script: str, args: tuple[str, ...]) -> None:
    """Run a Python program, in which `import onnxruntime` gives epkit."""
    startup = Path(alias.__file__).with_name("startup")
    folders = filter(None, [str(startup), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    # Replacing this process leaves signals, tracebacks and the exit status to Python itself.
    os.execve(
        sys.executable, [sys.executable, "-m" if is_module else "--", script, *args], environment
    )
