"""`epkit new-provider`."""

import shlex
from pathlib import Path

import click

from epkit.cli.terminal import printable_lines
from epkit.scaffold import write_provider


@click.command()
@click.argument("name")
@click.option(
    "--folder",
    type=click.Path(path_type=Path),
    help="The package's own folder, new or empty. By default epkit-NAME.",
)
def command(name: str, folder: Path | None) -> None:
    """Write an installable package with a small working provider and its tests."""
    written = write_provider(name, folder)
    steps = [
        f"cd {shlex.quote(str(written))}",
        'pip install -e ".[test]"',
        "epkit devices",
        "pytest",
    ]
    click.echo(printable_lines("\n  ".join([f"Wrote {written}. Next:", *steps])))
