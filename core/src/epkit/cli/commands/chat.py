"""`epkit chat`."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import click

from epkit.cli.generating import language_model, sampling_options, say_reply
from epkit.cli.model_options import Job, folder_command
from epkit.generation import Chat, ContextFull

_HELP = "/undo forgets the last turn, and /clear all. Ctrl-C stops an answer, or else leaves."


@folder_command
@click.option("--system", help="The system message.")
@sampling_options
def command(job: Job, **settings: Any) -> None:
    """Talk with a language model, a line for each turn."""
    chat = language_model(job).chat(**settings)
    if not sys.stdin.isatty():
        for data in sys.stdin.buffer:
            _take_turn(chat, data.decode("utf-8-sig", "surrogateescape"))
        return
    click.echo(_HELP, err=True)
    for line in _typed_lines():
        try:
            _take_turn(chat, line)
        except KeyboardInterrupt:
            continue
        except ContextFull as error:
            click.echo(f"Error: {error}. Make room with /undo or /clear", err=True)


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (it gives `input` editing and history)
    while True:
        try:
            yield input("> ")
        except (EOFError, KeyboardInterrupt):
            click.echo(err=True)
            return


def _take_turn(chat: Chat, line: str) -> None:
    text = line.strip()
    if text == "/clear":
        chat.rewind(None)
    elif text == "/undo":
        chat.rewind(int(any(message["role"] == "user" for message in chat.messages)))
    elif text:
        say_reply(chat.send(text))
