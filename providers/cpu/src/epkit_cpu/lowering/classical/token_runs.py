"""Recognizing the tokenizers that only take runs of a class of characters, as most do.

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
    rf"""(?P<flags>\(\?i\))? (?P<start>\\b)? (?P<group>\((?:\?:)?)?
    (?P<lead>{_CLASS})?? (?P<atom>{_CLASS}) (?P<again>(?P=atom)*)
    (?: (?P<sign>[*+])
      | \{{ (?P<least>0|[1-9][0-9]{{0,3}}) (?P<comma>,(?P<most>[1-9][0-9]{{0,3}})?)? \}} )?
    (?(group)\)) (?P<end>\\b)?""",
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(rf"({_CLASS}) | \\[bB] | [()|*+?] | \{{[0-9,]+\}}", re.VERBOSE | re.DOTALL)
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|\\[pPx0-7]|^\(\?i")
_ENDLESS = 2**62
_MAY_LEAD, _MAY_FOLLOW = 1, 2  # as in the kernels' header
_ANY: Array = np.full(129, _MAY_LEAD | _MAY_FOLLOW, np.uint8)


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
        ours, theirs = _aligned(members, cut.members)
        if not np.isin(theirs, (0, _ANY[0])).all():
            return None
        members = ours & ~theirs
    return Runs(members, rules.least_length)


def stays_within_words(source: str) -> bool:
    """Whether the pattern surely matches no space, and cannot tell one from the text's ends."""
    atoms = filter(None, _PART.findall(source))
    return not _PART.sub("", source) and not any(Pattern(a).is_full_match(" ") for a in atoms)


def _runs_of(source: str) -> Runs | None:
    if (parts := _RUN.fullmatch(source)) is None:
        return None
    least, most = {"*": (0, _ENDLESS), "+": (1, _ENDLESS)}.get(parts["sign"], (1, 1))
    if parts["least"]:
        least = int(parts["least"])
        most = int(parts["most"] or _ENDLESS) if parts["comma"] else least
    before = len(parts["again"]) // len(parts["atom"]) + bool(parts["lead"])
    flags, edges = parts["flags"] or "", (bool(parts["start"]), bool(parts["end"]))
    follow = _members(flags + parts["atom"])
    lead, follow = _aligned(_members(flags + parts["lead"]) if parts["lead"] else follow, follow)
    roles = (lead * _MAY_LEAD | follow * _MAY_FOLLOW).astype(np.uint8)
    return Runs(roles, before + least, before + most, *edges)


def _aligned(*tables: Array) -> list[Array]:
    length = max(map(len, tables))
    return [np.pad(table, (0, length - len(table)), "edge") for table in tables]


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
