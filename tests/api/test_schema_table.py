"""What epkit knows of ONNX without importing onnx is what onnx says."""

import numpy as np
import onnx
import pytest
from onnx import defs

from epkit_api.graph import ElementType, TensorType, dtype_from_onnx, dtype_to_onnx
from epkit_api.ops import schema_of, schema_table
from epkit_api.ops.schema_table import as_entry, entry_of, newest_opset
from tests.support.lacking import needs_opset

SCHEMAS = defs.get_all_schemas_with_history()


def test_each_operator_at_each_opset():
    needs_opset(newest_opset("", 1))
    opsets = schema_table.installed_opsets()
    for domain, op_type in {(each.domain, each.name) for each in SCHEMAS}:
        for version in range(opsets[domain] + 1):
            is_known = defs.has(op_type, version, domain)
            own = as_entry(defs.get_schema(op_type, version, domain)) if is_known else None
            assert entry_of(domain, op_type, version) == own, "run plugin_api/generate_schemas.py"


def test_a_schema_is_read_as_onnx_states_it():
    schema = schema_of("", "Concat", 12)
    assert (schema.since_version, schema.onnx.since_version, schema.min_input) == (11, 11, 1)
    assert schema.required_attributes == {"axis"} and schema.inputs[0].is_variadic
    assert np.dtype(object) in schema.inputs[0].dtypes and schema.inputs[0].kinds == {"tensor"}
    assert schema_of("", "Identity", 16).inputs[0].kinds == {"tensor", "sequence"}
    assert schema_of("", "RNN", 14).defaults["activations"] == ("Tanh", "Tanh")


def test_onnx_is_asked_about_an_opset_that_the_table_lacks(monkeypatch):
    earlier = [entry for entry in schema_table._listed("", "Relu") if entry.since_version < 14]
    monkeypatch.setattr(schema_table, "_listed", lambda *_: earlier)
    monkeypatch.setattr(schema_table, "_listed_opsets", lambda: {"": 13})
    assert [entry_of("", "Relu", version).since_version for version in (13, 14)] == [13, 14]
    assert newest_opset("", 14) == defs.onnx_opset_version()


def test_a_schema_that_the_program_registers_counts():
    tensor = defs.OpSchema.FormalParameter("x", "tensor(float)")
    defs.register_schema(defs.OpSchema("Own", "registered", 1, inputs=[tensor], outputs=[tensor]))
    try:
        assert schema_of("registered", "Own", 1).inputs[0].dtypes == {np.dtype(np.float32)}
    finally:
        defs.deregister_schema("Own", 1, "registered")


@pytest.mark.parametrize(("name", "number"), onnx.TensorProto.DataType.items()[1:])
def test_element_types(name, number):
    needs_opset(newest_opset("", 1))  # an older onnx names a wider dtype
    dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
    assert getattr(ElementType, name) == dtype_to_onnx(dtype) == number
    assert dtype_from_onnx(number) == dtype and str(TensorType(dtype)) == f"tensor({name.lower()})"
