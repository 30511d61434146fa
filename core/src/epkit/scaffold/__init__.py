"""Writing a new provider's package. `template/` is a working one, for a provider named acme."""

import importlib.util
import re
from pathlib import Path

from epkit.providers.registry import registry
from epkit_api import InvalidArgument

_TEMPLATE = Path(__file__).with_name("template")
_NAME = re.compile(r"(?!.*executionprovider)[a-z][a-z0-9]{0,31}")


def write_provider(name: str, folder: Path | None = None) -> Path:
    """Write the package into a new or empty folder, by default `epkit-<name>`, and return that."""
    _check_name(name)
    folder = Path(f"epkit-{name}") if folder is None else folder
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InvalidArgument(f"{folder} exists, and is not an empty folder. Choose another")
        for source in _TEMPLATE.rglob("*"):
            relative = source.relative_to(_TEMPLATE)
            if source.is_file() and not any(map(_is_litter, relative.parts)):
                target = folder / _renamed(relative.as_posix(), name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("x", encoding="utf-8") as file:
                    file.write(_renamed(source.read_text("utf-8"), name))
    except OSError as error:
        raise InvalidArgument(f"cannot write to {folder}: {error.strerror}") from error
    return folder


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r} cannot name a provider. Give a short name such as 'acme': "
            "up to 32 lower-case letters and digits, starting with a letter"
        )
    is_provider = any(entry.answers_to(name) for entry in registry().entries)
    if is_provider or importlib.util.find_spec(f"epkit_{name}"):
        raise InvalidArgument(f"an installed package has the name {name!r}. Choose another")


def _renamed(text: str, name: str) -> str:
    spellings = {"acme": name, "Acme": name.capitalize()}
    return re.sub("[aA]cme", lambda match: spellings[match[0]], text)


def _is_litter(name: str) -> bool:
    """pip compiles the template's sources as it does all others, and linters leave caches."""
    return name == "__pycache__" or name.startswith(".")
