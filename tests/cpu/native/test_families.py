import importlib
import pkgutil

from epkit_cpu.lowering import operators
from epkit_cpu.lowering.registry import registered


def test_the_table_of_families_lists_what_each_registers():
    for module in pkgutil.iter_modules(operators.__path__, f"{operators.__name__}."):
        importlib.import_module(module.name)
    listed = {(f, name) for f, names in operators.FAMILIES.items() for name in names.split()}
    assert listed == {(family, name) for family, _, name in registered}
