"""Text that is written as it is asked for."""

import itertools
import time
from collections.abc import Iterable, Iterator

from epkit.generation.generator import Generator
from epkit.generation.tokenizer import TextStream
from epkit_api import InvalidArgument


class Reply(Iterator[str]):
    """Iterate for the pieces of text. The model runs only meanwhile, so leaving early stops it."""

    def __init__(self, generator: Generator, stream: TextStream, most: int | None) -> None:
        self.message = {"role": "assistant", "content": ""}
        self.tokens: list[int] = []
        self.prompt_tokens = 0
        """How many of the prompt's were read, not being in the cache."""
        self.prompt_rate = 0.0
        """In tokens a second."""
        self._steps, self._seconds = 0, 0.0
        self._pieces = self._write(generator, stream, steps_up_to(most))

    @property
    def text(self) -> str:
        """All that has been written so far."""
        return self.message["content"]

    @property
    def rate(self) -> float:
        """Tokens a second after the first, which the prompt gave. The reader's time is left out."""
        return self._steps / self._seconds if self._seconds else 0.0

    def __next__(self) -> str:
        piece = next(filter(None, self._pieces))
        self.message["content"] += piece
        return piece

    def read(self) -> str:
        """Write to the end, and return the whole text."""
        for _ in self:
            pass
        return self.text

    def close(self) -> None:
        """Write no more."""
        self._pieces = iter(())

    def _write(
        self, generator: Generator, stream: TextStream, steps: Iterable[int]
    ) -> Iterator[str]:
        for step in steps:
            start, read = time.perf_counter(), generator.cache.tokens_read
            (token,) = generator.step()
            seconds = time.perf_counter() - start
            if step:
                self._steps, self._seconds = step, self._seconds + seconds
            else:
                self.prompt_tokens = generator.cache.tokens_read - read
                self.prompt_rate = self.prompt_tokens / seconds
            if token is None or generator.ended[0]:
                break
            self.tokens.append(token)
            yield stream.add(token)
        yield stream.rest()


def steps_up_to(most: int | None) -> Iterable[int]:
    if most is not None and most < 0:
        raise InvalidArgument(f"max_new_tokens must be 0 or more, not {most}")
    return itertools.count() if most is None else range(most)
