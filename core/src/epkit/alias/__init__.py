"""Standing in for onnxruntime, for libraries that import it themselves."""

import sys

from epkit_api import EpkitError


def alias_onnxruntime() -> None:
    """Make `import onnxruntime` and `onnxruntime_genai` give epkit. Call it before they run."""
    from epkit.alias.finder import FINDER

    if FINDER in sys.meta_path:
        return
    if sys.modules.get("onnxruntime") is not None:
        raise EpkitError(
            "onnxruntime has been imported already. Call epkit.alias_onnxruntime() before "
            "importing the libraries that use it, or start the program with `epkit exec`"
        )
    sys.modules.pop("onnxruntime", None)
    sys.meta_path.insert(0, FINDER)
