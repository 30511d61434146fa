"""A folder's tokenizer, and text from tokens as they come."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from epkit.generation.extra import importing_extra
from epkit.generation.files import Fields, read_text
from epkit_api import InvalidArgument, InvalidModel
from epkit_api.errors import WrongType

Messages: TypeAlias = Sequence[Mapping[str, Any]]

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder, self._tokenizer = folder, _load(folder / "tokenizer.json")
        settings = Fields.read(folder / "tokenizer_config.json", optional=True)
        special = Fields.read(folder / "special_tokens_map.json", optional=True)
        self._special_tokens = _special_tokens(special.items | settings.items)
        self.templates = _templates(folder, settings)
        """The chat templates' texts, by name."""

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        if not isinstance(text, str):
            raise WrongType(f"expected a str, got {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgument(f"the text is not UTF-8, at character {error.start}") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Sequence[int], *, skip_special_tokens: bool = True) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens))

    def token_id(self, token: str) -> int:
        if (found := self._tokenizer.token_to_id(token)) is not None:
            return int(found)
        tokens = self.encode(token, add_special_tokens=False)
        if len(tokens) != 1:
            raise InvalidArgument(f"{token!r} is {len(tokens)} tokens, not one")
        return tokens[0]

    def chat_template(self, name: str = "default") -> str:
        if not (source := self.templates.get(name) or self.templates.get("default")):
            raise InvalidModel(f"'{self._folder}' has no chat template. It can only continue text")
        return source

    def render_chat(
        self,
        messages: Messages,
        *,
        add_generation_prompt: bool = True,
        tools: object = None,
        template: str | None = None,
    ) -> str:
        """The conversation as the model was trained to see it."""
        with importing_extra():
            from epkit.generation.chat_template import rendered

        source = template or self.chat_template("tool_use" if tools else "default")
        given = {"messages": messages, "add_generation_prompt": add_generation_prompt}
        return rendered(source, self._special_tokens | given | {"tools": tools})

    def encode_chat(self, messages: Messages) -> list[int]:
        """The template has written the special tokens already."""
        return self.encode(self.render_chat(messages), add_special_tokens=False)


class TextStream:
    """A character may span tokens, and a token's text may depend on the one before."""

    def __init__(
        self, tokenizer: Tokenizer, after: Sequence[int] = (), *, skip_special_tokens: bool = True
    ) -> None:
        self._tokenizer, self._skips = tokenizer, skip_special_tokens
        self._shown = list(after)
        self._waiting: list[int] = []

    def add(self, token: int) -> str:
        self._waiting.append(token)
        text = self.rest()
        if not text or text.endswith(_INCOMPLETE):
            return ""
        self._shown, self._waiting = self._waiting, []
        return text

    def rest(self) -> str:
        """What is held back for want of a character's last bytes."""
        before, whole = (
            self._tokenizer.decode(tokens, skip_special_tokens=self._skips)
            for tokens in (self._shown, self._shown + self._waiting)
        )
        return whole[len(before) :]


def _load(path: Path) -> Any:
    with importing_extra():
        import tokenizers

    text = read_text(path)
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_str(text)
        # A tokenizer that was saved after training may still pad and truncate.
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
        tokenizer.no_padding()  # before version 1, which Optimum's environments need
        tokenizer.no_truncation()
    except Exception as error:  # the library raises no narrower class
        raise InvalidModel(f"'{path}' is not a tokenizer: {error}") from None
    return tokenizer


def _special_tokens(settings: Mapping[str, Any]) -> dict[str, object]:
    texts = {k: v.get("content") if isinstance(v, dict) else v for k, v in settings.items()}
    return {
        key: text for key, text in texts.items() if key.endswith("_token") and type(text) is str
    }


def _templates(folder: Path, settings: Fields) -> dict[str, str]:
    if (file := folder / "chat_template.jinja").exists():
        return {"default": read_text(file)}
    older = Fields.read(folder / "chat_template.json", optional=True).overlaid(settings)
    if isinstance(listed := older.items.get("chat_template"), list):
        entries = [Fields(entry, older.origin) for entry in listed if isinstance(entry, dict)]
        return {entry.get("name", ""): entry.get("template", "") for entry in entries}
    return {"default": text} if (text := older.get("chat_template", "")) else {}
