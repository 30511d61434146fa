"""Mistakes that a program written for ONNX Runtime can make. Each takes the runtime's module."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import onnx

Failure: TypeAlias = Callable[[ModuleType], object]

CPU = ["CPUExecutionProvider"]
X = np.ones((2, 3), np.float32)


def model(text: str, opset: int = 21, ir_version: int = 10) -> bytes:
    imports = f'["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1, "acme" : 1]'
    header = f"<ir_version: {ir_version}, opset_import: {imports}>"
    return onnx.parser.parse_model(f"{header} g {text}").SerializeToString()


RELU = "(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"
EMBEDDING = "(int64[n] i) => (y) <float[2, 2] w = {1, 2, 3, 4}> { y = Gather(w, i) }"


def session(ort: ModuleType, *arguments: Any, **keywords: Any) -> Any:
    return ort.InferenceSession(model(RELU), *arguments, **keywords)


def written(data: bytes) -> str:
    Path("written.onnx").write_bytes(data)
    return "written.onnx"


def with_external_data(location: str, content: bytes | None) -> str:
    proto = onnx.load_from_string(model("(float[2] x) => (float[2] y) { y = Add(x, w) }"))
    weight = proto.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    if content is not None:
        Path(location).write_bytes(content)
    return written(proto.SerializeToString())


def loading(text: str, **header: int) -> Failure:
    return lambda ort: ort.InferenceSession(model(text, **header), providers=CPU)


def running(text: str, **feeds: object) -> Failure:
    return lambda ort: ort.InferenceSession(model(text), providers=CPU).run(None, feeds)


def feeding(feeds: object, names: object = None) -> Failure:
    return lambda ort: session(ort, providers=CPU).run(names, feeds)


def configured(*steps: Callable[[Any], object]) -> Failure:
    def fail(ort: ModuleType) -> object:
        options = ort.SessionOptions()
        for step in steps:
            step(options)
        return session(ort, options, CPU)

    return fail


def bound(step: Callable[[Any], object]) -> Failure:
    """Bind x and y well, take the step, and run."""

    def fail(ort: ModuleType) -> object:
        opened = session(ort, providers=CPU)
        binding = opened.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        step(binding)
        return opened.run_with_iobinding(binding)

    return fail


def bad_token_through_a_binding(ort: ModuleType) -> object:
    opened = ort.InferenceSession(model(EMBEDDING), providers=CPU)
    binding = opened.io_binding()
    binding.bind_cpu_input("i", ints(2))
    binding.bind_output("y")
    return opened.run_with_iobinding(binding)


def terminated(ort: ModuleType) -> object:
    options = ort.RunOptions()
    options.terminate = True
    return session(ort, providers=CPU).run(None, {"x": X}, options)


def value(ort: ModuleType) -> Any:
    return ort.OrtValue.ortvalue_from_numpy(X.copy())


def ints(*numbers: Any) -> np.ndarray:
    return np.array(numbers, np.int64)


def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


def indexing(body: str, *indices: Any, **more: object) -> Failure:
    rank = ", ".join("pq"[: ints(*indices).ndim])
    others = "".join(f", float[{', '.join('uv'[: np.ndim(v)])}] {k}" for k, v in more.items())
    text = f"(float[n, m] x, int64[{rank}] i{others}) => (y) {{ y = {body} }}"
    return running(text, x=X, i=ints(*indices), **more)


def pairing(body: str, x: np.ndarray, z: np.ndarray) -> Failure:
    first, second = ", ".join("abcd"[: x.ndim]), ", ".join("efgh"[: z.ndim])
    return running(f"(float[{first}] x, float[{second}] z) => (y) {{ y = {body} }}", x=x, z=z)


SMALL = np.zeros((1, 3), np.float32)

LOADING: dict[str, Failure] = {
    "a missing file": lambda ort: ort.InferenceSession("absent.onnx"),
    "a folder": lambda ort: ort.InferenceSession("."),
    "an empty file": lambda ort: ort.InferenceSession(written(b"")),
    "a file of text": lambda ort: ort.InferenceSession(written(b"<html>Not found</html>")),
    "a truncated file": lambda ort: ort.InferenceSession(written(model(RELU)[:30])),
    "bytes of text": lambda ort: ort.InferenceSession(b"<html>Not found</html>"),
    "no bytes": lambda ort: ort.InferenceSession(b""),
    "a number for a model": lambda ort: ort.InferenceSession(3),
    "None for a model": lambda ort: ort.InferenceSession(None),
    "missing external data": lambda ort: ort.InferenceSession(with_external_data("no.bin", None)),
    "short external data": lambda ort: ort.InferenceSession(with_external_data("w.bin", b"1")),
    "a later IR version": loading(RELU, ir_version=99),
    "a later opset": loading(RELU, opset=99),
    "an unknown operator": loading("(float[n] x) => (float[n] y) { y = Rellu(x) }"),
    "a vendor's operator": loading("(float[n] x) => (float[n] y) { y = acme.Relu(x) }"),
    "a missing attribute": loading("(float[n] x) => (float[n] y) { y = Concat(x, x) }"),
    "too many inputs": loading("(float[n] x) => (float[n] y) { y = Relu(x, x) }"),
    "an undefined value": loading("(float[n] x) => (float[n] y) { y = Add(x, z) }"),
    "an undefined output": loading("(float[n] x) => (float[n] y) { z = Relu(x) }"),
    "a name given twice": loading("(float[n] x) => (float[n] y) { y = Relu(x) y = Neg(x) }"),
    "a cycle": loading("(float[n] x) => (float[n] y) { y = Add(x, z) z = Neg(y) }"),
    "mixed types": loading("(float[n] x, int64[n] z) => (float[n] y) { y = Add(x, z) }"),
    "a forbidden type": loading("(bool[n] x) => (bool[n] y) { y = Relu(x) }"),
    "shapes that never fit": loading("(float[2] x, float[3] z) => (y) { y = Add(x, z) }"),
}

FEEDS: dict[str, Failure] = {
    "a missing input": feeding({}),
    "a misspelt input": feeding({"xx": X}),
    "an extra input": feeding({"x": X, "z": X}),
    "a wrong type": feeding({"x": X.astype(np.float64)}),
    "a wrong rank": feeding({"x": X[0]}),
    "a wrong size": feeding({"x": X.T}),
    "None for a tensor": feeding({"x": None}),
    "text for a tensor": feeding({"x": "abc"}),
    "an object for a tensor": feeding({"x": object()}),
    "strings for numbers": feeding({"x": np.array([["a", "b", "c"]])}),
    "a ragged list": feeding({"x": [[1.0, 2.0, 3.0], [1.0]]}),
    "an unknown output": feeding({"x": X}, ["z"]),
    "a string for the outputs": feeding({"x": X}, "y"),
    "numbers for the outputs": feeding({"x": X}, [0]),
    "a dict for run options": lambda ort: session(ort).run(None, {"x": X}, {}),
    "a tensor for a sequence": running(
        "(seq(float[n]) x) => (y) { y = SequenceLength(x) }", x=ones(2)
    ),
    "termination": terminated,
}

OPERATORS: dict[str, Failure] = {
    "a bad token id": running(EMBEDDING, i=ints(2)),
    "Gather": indexing("Gather(x, i)", -9),
    "GatherElements": indexing("GatherElements(x, i)", [9]),
    "GatherND": indexing("GatherND(x, i)", [9]),
    "ScatterElements": indexing("ScatterElements(x, i, z)", [9], z=ones(1, 1)),
    "ScatterND": indexing("ScatterND(x, i, z)", [9], z=ones(1, 3)),
    "ArrayFeatureExtractor": indexing("ai.onnx.ml.ArrayFeatureExtractor(x, i)", 9),
    "Reshape": indexing("Reshape(x, i)", 4, 4),
    "Expand": indexing("Expand(x, i)", 4, 4),
    "Tile": indexing("Tile(x, i)", 4),
    "TopK": running(
        "(float[n] x, int64[1] k) => (y, z) { y, z = TopK(x, k) }", x=ones(2), k=ints(5)
    ),
    "Squeeze": indexing("Squeeze(x, i)", 0),
    "Unsqueeze": indexing("Unsqueeze(x, i)", 9),
    "ReduceSum": indexing("ReduceSum(x, i)", 9),
    "Pad": indexing("Pad(x, i)", 1),
    "Slice": indexing("Slice(x, i, i, i, i)", 0),
    "ConstantOfShape": indexing("ConstantOfShape(i)", -2),
    "Split": running(
        "(float[n] x, int64[2] i) => (y, z) { y, z = Split(x, i) }", x=ones(2), i=ints(5, 5)
    ),
    "Range": running("(int64 i) => (y) { y = Range(i, i, i) }", i=np.array(0)),
    "SequenceAt": running(
        "(float[n] x, int64 i) => (y) { s = SequenceConstruct(x) y = SequenceAt(s, i) }",
        x=ones(2),
        i=np.array(4),
    ),
    "Cast": running("(string[n] x) => (y) { y = Cast <to = 1> (x) }", x=np.array(["abc"])),
    "Add": pairing("Add(x, z)", ones(2), ones(3)),
    "MatMul": pairing("MatMul(x, z)", X, X),
    "Gemm": pairing("Gemm(x, z)", X, X),
    "Concat": pairing("Concat <axis = 0> (x, z)", X, ones(3, 2)),
    "Conv's channels": pairing("Conv(x, z)", ones(1, 2, 4, 4), ones(1, 3, 3, 3)),
    "Conv's size": pairing("Conv(x, z)", ones(1, 2, 2, 2), ones(1, 2, 5, 5)),
    "Einsum": pairing('Einsum <equation = "ij,jk"> (x, z)', X, X),
    "LayerNormalization": pairing("LayerNormalization(x, z)", X, ones(5)),
    "Resize": pairing('Resize(x, "", z)', X, -ones(2)),
    "too many tokens": running(
        "(float[n, 1] x) => (y) <float[2, 1] w = {1, 2}, int64[1] zero = {0}>"
        "{ n = Shape <end = 1> (x) p = Slice(w, zero, n) y = Add(x, p) }",
        x=ones(3, 1),
    ),
    "too much memory": indexing("ConstantOfShape(i)", 1 << 30, 1 << 25),
}

OPTIONS: dict[str, Failure] = {
    "an absent session key": lambda ort: ort.SessionOptions().get_session_config_entry("absent"),
    "an absent run key": lambda ort: ort.RunOptions().get_run_config_entry("absent"),
    "an unknown field": configured(lambda options: setattr(options, "threads", 1)),
    "text for threads": configured(lambda options: setattr(options, "intra_op_num_threads", "2")),
    "a missing library of operators": configured(
        lambda options: options.register_custom_ops_library("./absent.so")
    ),
    "a cancelled load": configured(lambda options: options.set_load_cancellation_flag(True)),
    "no fallback": configured(
        lambda options: options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    ),
    "an unwritable optimized model": configured(
        lambda options: setattr(options, "optimized_model_filepath", "absent/model.onnx")
    ),
    "an array for an initializer": configured(lambda options: options.add_initializer("w", X)),
    "unpaired initializers": configured(
        lambda options: options.add_external_initializers(["w"], [])
    ),
    "an unknown provider added": configured(lambda options: options.add_provider("Acme", {})),
    "a dict for options": lambda ort: session(ort, {"intra_op_num_threads": 1}),
    "a bad severity": lambda ort: ort.set_default_logger_severity(9),
    "unpaired provider options": lambda ort: session(ort).set_providers(CPU, [{}, {}]),
    "a number for a provider": lambda ort: session(ort).set_providers([3]),
    "a missing provider library": lambda ort: ort.register_execution_provider_library(
        "acme", "absent.so"
    ),
    "compiling a missing file": lambda ort: ort.ModelCompiler(
        ort.SessionOptions(), "absent.onnx"
    ).compile_to_bytes(),
    "an unregistered provider library": lambda ort: ort.unregister_execution_provider_library("a"),
}

BINDINGS: dict[str, Failure] = {
    "binding an unknown input": bound(lambda binding: binding.bind_cpu_input("z", X)),
    "binding an unknown output": bound(lambda binding: binding.bind_output("z")),
    "binding a wrong type": bound(lambda binding: binding.bind_cpu_input("x", ints([1, 2, 3]))),
    "binding a wrong size": bound(lambda binding: binding.bind_cpu_input("x", ones(3, 2))),
    "binding no input": bound(lambda binding: binding.clear_binding_inputs()),
    "binding no output": bound(lambda binding: binding.clear_binding_outputs()),
    "a bad token id through a binding": bad_token_through_a_binding,
    "binding an unknown device": bound(lambda binding: binding.bind_output("y", "acme")),
    "binding an address alone": bound(
        lambda binding: binding.bind_output("y", buffer_ptr=SMALL.ctypes.data)
    ),
    "binding a small output": bound(
        lambda binding: binding.bind_output("y", "cpu", 0, np.float32, [1, 3], SMALL.ctypes.data)
    ),
    "binding strings by address": bound(
        lambda binding: binding.bind_input("x", "cpu", 0, object, [1, 3], SMALL.ctypes.data)
    ),
}

VALUES: dict[str, Failure] = {
    "a value from a list": lambda ort: ort.OrtValue.ortvalue_from_numpy([1.0]),
    "a value of dates": lambda ort: ort.OrtValue.ortvalue_from_numpy(np.zeros(2, "M8[s]")),
    "a value on an unknown device": lambda ort: ort.OrtValue.ortvalue_from_numpy(X, "acme"),
    "a value on an absent device": lambda ort: ort.OrtValue.ortvalue_from_numpy(X, "cann", 0),
    "a negative shape": lambda ort: ort.OrtValue.ortvalue_from_shape_and_type([-1], np.float32),
    "an unknown element type": lambda ort: ort.OrtValue.ortvalue_from_shape_and_type([1], 999),
    "an update of another size": lambda ort: value(ort).update_inplace(ones(9)),
    "unpaired copies": lambda ort: ort.copy_tensors([value(ort)], []),
    "an unknown arena setting": lambda ort: ort.OrtArenaCfg({"max": 1}),
}

FAILURES = LOADING | FEEDS | OPERATORS | OPTIONS | BINDINGS | VALUES


def raised_by(ort: ModuleType, name: str) -> Exception:
    try:
        FAILURES[name](ort)
    except Exception as error:
        return error
    raise AssertionError(f"{name} did not fail")
