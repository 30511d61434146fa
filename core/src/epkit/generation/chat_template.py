"""Chat templates, in the dialect of Hugging Face. One comes with a model, so it is sandboxed."""

import functools
import json
import time
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from epkit_api import InvalidArgument, InvalidModel


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    helpers = {"raise_exception": _refuse, "strftime_now": lambda form: time.strftime(form)}
    try:
        return environment.from_string(source, helpers)
    except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
        raise InvalidModel(f"the chat template is not valid: {error}") from None


def rendered(source: str, variables: Mapping[str, object]) -> str:
    template = _compiled(source)
    try:
        return template.render(variables)
    except InvalidArgument:
        raise
    except Exception as error:  # a template's expressions can raise anything
        raise InvalidModel(f"the chat template failed: {error}") from None


def _refuse(message: str) -> NoReturn:
    raise InvalidArgument(f"the chat template refuses these messages: {message}")


def _to_json(item: object, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML, and sorts the keys."""
    return json.dumps(item, ensure_ascii=ensure_ascii, **layout)
