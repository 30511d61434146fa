"""Tables fill as modules are imported, so each test looks on from a new process."""

import subprocess
import sys
from pathlib import Path

from epkit_api.ops import defined_operators
from epkit_cpu.reference import registry

ROOT = Path(__file__).parents[2]

COMPARE = """
import importlib, pkgutil, sys
from epkit_api.operator_table import OperatorTable

registered, register = {}, OperatorTable.__call__

def noting(table, *op_types, **options):
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>":
        frame = frame.f_back
    registered.setdefault(table, set()).update((frame.f_globals["__name__"], o) for o in op_types)
    return register(table, *op_types, **options)

OperatorTable.__call__ = noting
for name in sys.argv[1:]:
    for table in list(vars(importlib.import_module(name)).values()):
        if isinstance(table, OperatorTable) and table.package:
            prefix = table.package + "."
            for module in pkgutil.iter_modules(importlib.import_module(table.package).__path__):
                importlib.import_module(prefix + module.name)
            listed = {(prefix + f, o) for f, names in table.families.items() for o in names.split()}
            assert listed == registered[table], sorted(listed ^ registered[table])
            print(table.package)
"""

REDEFINE = """
from epkit_api.ops import define, definition_of

own = define("Relu")(lambda site: None)
definition_of("", "Sigmoid")
print(definition_of("", "Relu").rule is own)
"""


def printed(script, *arguments):
    uninstalled = f"import sys; sys.path.append({str(ROOT / 'providers/cuda/src')!r})"
    done = subprocess.run(
        [sys.executable, "-c", uninstalled + script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_every_table_lists_just_what_its_modules_register():
    makers = [
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        for source in (ROOT / "plugin_api/src", *ROOT.glob("providers/*/src"))
        for path in source.rglob("*.py")
        if "= OperatorTable[" in path.read_text()
    ]
    checked = printed(COMPARE, *makers)
    assert {"epkit_api.ops.rules", "epkit_cpu.reference.operators"} <= set(checked)


def test_a_definition_from_outside_outlasts_the_loading_of_a_family():
    assert printed(REDEFINE) == ["True"]


def test_every_operator_that_is_claimed_unseen_has_a_kernel():
    claimed = [key for key in defined_operators() if registry.is_implemented(*key)]
    assert len(claimed) > 200
    assert [key for key in claimed if not registry._kernels.of(*key)] == []
    assert not registry.is_implemented("", "FusedConv")
    assert not registry.is_implemented("other", "Relu")
