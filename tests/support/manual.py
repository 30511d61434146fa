"""The code in the manual's pages."""

import re
from pathlib import Path


def text_of(page):
    return (Path(__file__).parents[2] / "docs" / page).read_text()


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL)
