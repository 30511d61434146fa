"""epkit as an `onnx.backend`. Pass this module wherever one is wanted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from epkit.session.session import InferenceSession
from epkit_api import Array, InvalidArgument
from epkit_api.graph import dtype_to_onnx


class PreparedModel(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = [argument.name for argument in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict by name, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            items = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(items) > len(self._inputs):
                raise InvalidArgument(f"expected {len(self._inputs)} inputs, got {len(items)}")
            inputs = dict(zip(self._inputs, items, strict=False))
        return self._outputs(*self.session.run(None, inputs, kwargs.get("run_options")))


class EpkitBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Takes a session's `sess_options` and `providers` as keywords."""
        if not cls.supports_device(device):
            raise InvalidArgument(f"the device must be 'CPU', got '{device}'. Name `providers`")
        options, providers = kwargs.get("sess_options"), kwargs.get("providers")
        return PreparedModel(InferenceSession(model.SerializeToString(), options, providers))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs the node on tensors, at the keyword `opset_version` or else the newest."""
        given = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(given):
            raise InvalidArgument(f"expected {len(given)} inputs, got {len(inputs)}")
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(given, inputs, strict=True)
        feeds = {name: np.asarray(item) for name, item in pairs}
        infos = [
            helper.make_tensor_value_info(name, _element_type(x), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = onnx.defs.C.schema_version_map().get(node.domain, (1, 1))[1]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))
        graph = helper.make_graph([node], node.op_type, infos, outputs)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Inputs and outputs are in host memory, whichever providers compute them."""
        return device == "CPU"


def _element_type(array: Array) -> int:
    return onnx.TensorProto.STRING if array.dtype.kind == "U" else dtype_to_onnx(array.dtype)


is_compatible = EpkitBackend.is_compatible
prepare = EpkitBackend.prepare
run_model = EpkitBackend.run_model
run_node = EpkitBackend.run_node
supports_device = EpkitBackend.supports_device
