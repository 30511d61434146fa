"""`epkit generate`."""

from typing import Any

import click

from epkit.cli.generating import language_model, sampling_options, say_reply
from epkit.cli.model_options import Job, folder_command


@folder_command
@click.option("--prompt", required=True, help="The text to answer.")
@click.option("--raw", is_flag=True, help="Continue the prompt, without the chat template.")
@sampling_options
def command(job: Job, prompt: str, **settings: Any) -> None:
    """Answer a prompt with a language model."""
    say_reply(language_model(job).stream(prompt, **settings))
