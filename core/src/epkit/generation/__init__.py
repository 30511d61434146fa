"""Text generation with a decoder, on any provider. Text needs the extra `generate`.

`config` reads a folder, `decoder` opens its model, a cache of `caches` turns rows of tokens into
logits, and `generator` extends the rows. `language_model` and `chat` put text around that.
"""

from epkit.generation.chat import Chat
from epkit.generation.generator import ContextFull, Generator
from epkit.generation.language_model import LanguageModel
from epkit.generation.reply import Reply

__all__ = ["Chat", "ContextFull", "Generator", "LanguageModel", "Reply"]
