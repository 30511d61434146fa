"""Which version of each operator set a model uses."""

from collections.abc import Iterable, Mapping

from epkit.loading.names import quoted, text
from epkit.loading.protos import pb
from epkit_api.errors import InvalidModel
from epkit_api.ops.schema_table import newest_opset

_VERSIONED = ("", "ai.onnx.ml")
_HIGHEST_VERSION = 2**31 - 1


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def imported_opsets(imports: Iterable[pb.OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


def version_in_use(opsets: Mapping[str, int], domain: str) -> int:
    """The version of a domain that a node uses. Imports that no node uses are never judged."""
    # Tools that add a vendor's operators often forget the import, and those have one version.
    version = opsets.get(domain, None if domain in _VERSIONED else 1)
    newest = newest_opset(domain, version or 1) if domain in _VERSIONED else _HIGHEST_VERSION
    if version is not None and 1 <= version <= newest:
        return version
    label = quoted(domain or "ai.onnx")
    if version is None:
        raise InvalidModel(
            f"the model uses operators of {label}, but imports no opset of it. "
            "The file may be truncated; if not, add the domain to its opset_import"
        )
    if version < 1 or domain not in _VERSIONED:
        raise InvalidModel(f"the model imports opset {version} of {label}, which cannot exist")
    raise InvalidModel(
        f"the model uses opset {version} of {label}, but the newest known is {newest}. "
        "Upgrade epkit and onnx, or export the model for an older opset"
    )
