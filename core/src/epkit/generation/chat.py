"""A conversation that keeps its cache between turns."""

from typing import Any

from epkit.generation.generator import Generator
from epkit.generation.reply import Reply
from epkit.generation.tokenizer import TextStream, Tokenizer
from epkit_api import InvalidArgument


class Chat:
    def __init__(
        self, tokenizer: Tokenizer, generator: Generator, system: str | None, most: int | None
    ) -> None:
        self.messages: list[dict[str, Any]] = []
        """May be edited. The model reads again from the first token that has changed."""
        if system is not None:
            self.messages.append({"role": "system", "content": system})
        self._tokenizer, self._generator, self._most = tokenizer, generator, most
        self._reply: Reply | None = None

    def send(self, text: str) -> Reply:
        """The answer joins `messages` as far as it is read. If this raises, nothing is changed."""
        question = {"role": "user", "content": text}
        self._generator.replace([self._tokenizer.encode_chat([*self.messages, question])])
        self._end_reply()
        self._reply = Reply(self._generator, TextStream(self._tokenizer), self._most)
        self.messages += [question, self._reply.message]
        return self._reply

    def rewind(self, turns: int | None = 1) -> None:
        """Forget the last questions and their answers, or with None all of them."""
        starts = [at for at, message in enumerate(self.messages) if message["role"] == "user"]
        count = len(starts) if turns is None else turns
        if not 0 <= count <= len(starts):
            raise InvalidArgument(f"cannot rewind by {count}: the number of turns is {len(starts)}")
        if count:
            self._end_reply()
            del self.messages[starts[-count] :]

    def _end_reply(self) -> None:
        if self._reply:
            self._reply.close()
