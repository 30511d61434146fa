"""Recognizing the tokenizers that only take runs of one class of characters, as most do.

Only a pattern's outline is read here. RE2 says which characters are in its class.
"""

import re
import sys
from typing import NamedTuple

import numpy as np

from epkit_api import Array
from epkit_api.ops.text.patterns import Pattern, decoded, encoded
from epkit_api.ops.text.tokenizer import Tokenization

_CLASS = r"""
    \[ \^?+ \]?+ (?: \[:\^?[a-z]+:\] | \\. | [^\]\\] )*+ \]
    | \\[pP] (?: \{\^?\w+\} | [A-Z] ) | \\[dDsSwWfnrtv] | \\[!-/:-@\[-^`{-~] | [^\\\[\](){}|*+?^$]
"""
_RUN = re.compile(
    rf"""(?P<start>\\b)? (?P<atom>{_CLASS}) (?P<again>(?P=atom)*)
    (?: (?P<sign>[*+])
      | \{{ (?P<least>0|[1-9][0-9]{{0,3}}) (?P<comma>,(?P<most>[1-9][0-9]{{0,3}})?)? \}} )?
    (?P<end>\\b)?""",
    re.VERBOSE | re.DOTALL,
)
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|\\[pPx0-7]")
_ENDLESS = 2**62
_ANY: Array = np.ones(129, bool)


class Runs(NamedTuple):
    """As the kernels' TokenRule."""

    members: Array = _ANY
    least: int = 1
    most: int = _ENDLESS
    starts_at_edge: bool = False
    ends_at_edge: bool = False


def as_runs(rules: Tokenization) -> Runs | None:
    if rules.token:
        runs = _runs_of(rules.token)
        return runs and runs._replace(least=max(runs.least, rules.least_length))
    if not rules.separators:
        return Runs(most=1)
    members = _ANY
    for cut in map(_runs_of, rules.separators):
        if cut is None or cut.least != 1 or cut.starts_at_edge or cut.ends_at_edge:
            return None
        length = max(len(members), len(cut.members))
        ours, theirs = (np.pad(m, (0, length - len(m)), "edge") for m in (members, cut.members))
        members = ours & ~theirs
    return Runs(members, rules.least_length)


def _runs_of(source: str) -> Runs | None:
    if (parts := _RUN.fullmatch(source)) is None:
        return None
    least, most = {"*": (0, _ENDLESS), "+": (1, _ENDLESS)}.get(parts["sign"], (1, 1))
    if parts["least"]:
        least = int(parts["least"])
        most = int(parts["most"] or _ENDLESS) if parts["comma"] else least
    before = len(parts["again"]) // len(parts["atom"])
    edges = bool(parts["start"]), bool(parts["end"])
    return Runs(_members(parts["atom"]), before + least, before + most, *edges)


def _members(atom: str) -> Array:
    """Whether each code point matches. The last entry stands for all that follow."""
    count = sys.maxunicode + 1 if _BEYOND_ASCII.search(atom) else len(_ANY)
    members, text = np.zeros(count, bool), _characters(count)
    for match in Pattern(f"{atom}+").compiled.finditer(text):
        run = decoded(match.group())
        members[ord(run[0]) : ord(run[-1]) + 1] = True
    changes = np.flatnonzero(members != members[-1])
    return members[: max(len(_ANY), changes.max(initial=0) + 2)].copy()


def _characters(count: int) -> bytes:
    return encoded(np.arange(count, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass"))
