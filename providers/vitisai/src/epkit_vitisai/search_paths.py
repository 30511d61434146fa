"""Variables that list folders."""

import os
from collections.abc import Sequence
from pathlib import Path


def prepend(variables: dict[str, str], name: str, folders: Sequence[Path]) -> None:
    variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))
