"""The `epkit` command, run in this process."""

import inspect

from click.testing import CliRunner

from epkit.cli import main


def invoke_apart(*arguments, **options):
    """The result has `stdout` and `stderr`, which an older click mixes unless it is told."""
    apart = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}
    return CliRunner(**apart).invoke(main, list(map(str, arguments)), **options)
