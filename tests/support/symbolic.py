"""Graphs in ONNX's text syntax, planned ahead of any run while their sizes are still names."""

import numpy as np
import onnx
import pytest

from epkit.loading import load_model
from epkit_api.dims import Facts, evaluate, symbols_of
from epkit_api.errors import InvalidModel, RunError
from epkit_api.inference import Simplifier
from epkit_api.toolkit.signature import Signature
from epkit_cpu import reference
from tests.support.models import parse_model, single_op
from tests.support.oracles import run_plain


def parsed(text, opset=21):
    return parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {text}')


def int64s(*numbers):
    return np.array(numbers, np.int64)


class Planned:
    """The simplified graph of a model, and what it assumes of the inputs' sizes."""

    def __init__(self, model, *, assuming=True):
        self._loaded = load_model(model.SerializeToString()).graph
        self._signature = Signature(self._loaded.inputs)
        self.facts = Facts(self._signature.symbols, assuming=assuming)
        simplifier = Simplifier(evaluate=reference.evaluate)
        self.graph = simplifier(self._loaded, self._signature.inputs, self.facts)

    @property
    def shapes(self):
        """The outputs' shapes as text. A size that only a run can tell is `?`."""

        def spell(shape):
            return ", ".join(str(dim) if self.facts.knows([dim]) else "?" for dim in shape)

        return [None if v.shape is None else spell(v.shape) for v in self.graph.outputs]

    def holds_for(self, *arrays):
        """Whether the plan accepts these inputs. If it does, its outputs' sizes must be right."""
        sizes = self._signature.bind(arrays)
        if not self.facts.check(sizes):
            return False
        results = reference.interpret(self._loaded, arrays)
        for value, result in zip(self.graph.outputs, results, strict=True):
            for dim, size in zip(value.shape, result.shape, strict=True):
                if symbols_of([dim]) <= sizes.keys():
                    assert evaluate(dim, sizes) == size, f"{value} for {sizes}"
        return True


def with_constants(op_type, *arrays, **options):
    """A one-node model in which every input but the first is a constant."""
    model, feeds = single_op(op_type, *arrays, **options)
    for info in list(model.graph.input[1:]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds[info.name], info.name))
        model.graph.input.remove(info)
    return model


def assert_refused(words, op_type, *arrays, **options):
    """The rule refuses these operands as constants, and the kernel refuses them as data."""
    with pytest.raises(InvalidModel, match=words):
        Planned(with_constants(op_type, *arrays, **options))
    with pytest.raises(RunError, match=words):
        run_plain(*single_op(op_type, *arrays, **options))
