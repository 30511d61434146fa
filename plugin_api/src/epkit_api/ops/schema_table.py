"""ONNX's schemas as plain data.

Importing onnx and building its registry takes longer than most sessions take to create, so
`schemas.tsv` holds what epkit needs of it. onnx is asked only about what the table cannot know:
a later opset, or a schema that the program has registered. So the installed onnx may be older than
the models that run. `generate_schemas.py` writes the table.
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

TABLE = Path(__file__).with_name("schemas.tsv")
OPSETS = "opsets"
"""The key of the line with, for each domain, the IR version that came with each of its opsets.
The others are `domain:operator`."""


class Entry(NamedTuple):
    """One version of an operator."""

    since_version: int
    min_input: int
    max_input: int
    max_output: int
    inputs: list[list[Any]]
    """For each: its name, its constraint, `Single`, `Optional` or `Variadic`, and whether all
    that it takes have one type."""
    outputs: list[list[Any]]
    types: dict[str, str]
    """Those of each constraint, between spaces. A bare element type stands for its tensor."""
    attributes: dict[str, list[Any]]
    """For each: ONNX's number for its kind, whether it is required, and its default or None."""


def entry_of(domain: str, op_type: str, version: int | None) -> Entry | None:
    """The one in force at an opset version, or with None the newest."""
    entries = _listed(domain, op_type)
    is_later = version is not None and version > _listed_opsets().get(domain, version)
    if is_later or (not entries and "onnx" in sys.modules):
        return _asked(domain, op_type, version)
    return next(
        (e for e in reversed(entries) if version is None or e.since_version <= version), None
    )


def newest_opset(domain: str, wanted: int) -> int:
    """Of one of ONNX's domains. It is exact only if it is less than `wanted`."""
    if wanted <= (listed := _listed_opsets()[domain]):
        return listed
    return max(listed, installed_opsets()[domain])


def ir_version_of(domain: str, version: int) -> int:
    """The one that came with an opset, or 0 if the table lacks the opset."""
    versions = _ir_versions().get(domain, [])
    return versions[version - 1] if 0 < version <= len(versions) else 0


def newest_ir_version(installed: int) -> int:
    """An older onnx's messages read a later model too: they lack only fields that epkit ignores."""
    return max(installed, *_ir_versions()[""])


@functools.cache
def _lines() -> dict[str, str]:
    return dict(line.split("\t") for line in TABLE.read_text("ascii").split("\n") if line)


@functools.lru_cache(maxsize=1024)
def _listed(domain: str, op_type: str) -> list[Entry]:
    return list(map(Entry._make, json.loads(_lines().get(f"{domain}:{op_type}", "[]"))))


@functools.cache
def _listed_opsets() -> dict[str, int]:
    return {domain: len(versions) for domain, versions in _ir_versions().items()}


@functools.cache
def _ir_versions() -> dict[str, list[int]]:
    return dict(json.loads(_lines()[OPSETS]))


def installed_opsets() -> dict[str, int]:
    from onnx.onnx_cpp2py_export.defs import schema_version_map

    return {domain: newest for domain, (_, newest) in schema_version_map().items()}


def _asked(domain: str, op_type: str, version: int | None) -> Entry | None:
    from onnx import defs

    query: Any = (op_type, domain) if version is None else (op_type, version, domain)
    return as_entry(defs.get_schema(*query)) if defs.has(*query) else None


def listed_spelling(spelling: str) -> str:
    """A type as `Entry.types` has it."""
    return spelling[7:-1] if spelling.startswith("tensor(") else spelling.replace(" ", "")


def as_entry(schema: Any) -> Entry:
    inputs, outputs = (
        [[p.name, p.type_str, p.option.name, p.is_homogeneous] for p in parameters]
        for parameters in (schema.inputs, schema.outputs)
    )
    types = {
        p.type_str: " ".join(sorted(map(listed_spelling, p.types)))
        for p in (*schema.inputs, *schema.outputs)
    }
    attributes = {
        name: [int(attribute.type), attribute.required, _default(attribute.default_value)]
        for name, attribute in sorted(schema.attributes.items())
    }
    counts = schema.min_input, schema.max_input, schema.max_output
    return Entry(schema.since_version, *counts, inputs, outputs, types, attributes)


def _default(proto: Any) -> Any:
    from onnx.helper import get_attribute_value

    return _decoded(get_attribute_value(proto)) if proto.type else None


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value
