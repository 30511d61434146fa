"""Regular expressions, matched by RE2: the leftmost match, as long as can be, in linear time.

Texts go to it as UTF-8, since its module would count their characters again at every match.
"""

from typing import Any

from epkit_api.graph import Node
from epkit_api.ops.semantics.tables import refuse


class Pattern:
    def __init__(self, source: str) -> None:
        """Raises ValueError for what RE2 refuses."""
        import re2  # few models have a pattern

        options = re2.Options()
        options.longest_match, options.never_capture, options.log_errors = True, True, False
        try:
            self.compiled: Any = re2.compile(encoded(source), options)
        except re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace")) from None

    def is_full_match(self, text: str) -> bool:
        return self.compiled.fullmatch(encoded(text)) is not None

    def find_all(self, text: str, least_length: int) -> list[str]:
        """The matches that are long enough. One that is not may overlap the next."""
        data, found, at = encoded(text), [], 0
        while at < len(data):
            for match in self.compiled.finditer(data, at):
                start, end = match.span()
                if len(token := decoded(data[start:end])) < least_length:
                    at = start + 1
                    break
                found.append(token)
            else:
                break
        return found

    def split(self, text: str) -> list[str]:
        """What lies between the matches. An empty one cuts only between characters."""
        data, pieces, at = encoded(text), [], 0
        for match in self.compiled.finditer(data):
            start, end = match.span()
            if start == len(data) or data[start] & 0xC0 != 0x80:
                pieces.append(decoded(data[at:start]))
                at = end
        return [*pieces, decoded(data[at:])]


def read_pattern(node: Node, source: str) -> Pattern:
    try:
        return Pattern(source)
    except ValueError as error:
        refuse(node, f"the pattern '{source}' is not RE2 syntax: {error}")


def encoded(text: str) -> bytes:
    """A string of Python's may hold half of a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
