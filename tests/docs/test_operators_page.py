import subprocess
import sys
from pathlib import Path

import onnx

from epkit_api.ops import definition_of
from epkit_cpu.reference import is_implemented

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_is_up_to_date():
    # In a process of its own, since other tests define operators.
    script = "import generate_operators as g; print(g.page(), end='')"
    page = subprocess.check_output([sys.executable, "-c", script], cwd=DOCS, text=True)
    assert page == (DOCS / "operators.md").read_text(), "run docs/generate_operators.py"


def test_every_standard_operator_has_a_rule_and_an_implementation():
    standard = {
        (s.domain, s.name) for s in onnx.defs.get_all_schemas() if s.domain in ("", "ai.onnx.ml")
    }
    missing = {key for key in standard if not (definition_of(*key) and is_implemented(*key))}
    assert missing == {("", "Constant")}
