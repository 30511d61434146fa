"""Operator definitions: one form of each operator's attributes, and its shape rule."""

from epkit_api.ops.definition import (
    Definition,
    Inferred,
    Moved,
    Trait,
    define,
    defined_operators,
    definition_of,
    has_trait,
    work_of,
)
from epkit_api.ops.forms import as_written, normalized
from epkit_api.ops.schema import schema_of
from epkit_api.ops.site import NotKnown, Site
from epkit_api.ops.work import Work

__all__ = [
    "Definition",
    "Inferred",
    "Moved",
    "NotKnown",
    "Site",
    "Trait",
    "Work",
    "as_written",
    "define",
    "defined_operators",
    "definition_of",
    "has_trait",
    "normalized",
    "schema_of",
    "work_of",
]
