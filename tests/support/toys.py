"""The example device provider, with a log of its copies, and others like it."""

import numpy as np

import epkit
from tests.support.models import floats, make_model, node
from tests.support.plain_device import ToyFactory
from toy_provider.driver import ToyTransfer

TOY, CPU = "ToyExecutionProvider", "CPUExecutionProvider"
WEIGHT = floats(8, 8)


class Logged(ToyFactory):
    def __init__(self, name="Toy", vendor="Toy", vendor_id=ToyFactory.vendor_id):
        self.name, self.vendor, self.vendor_id = f"{name}ExecutionProvider", vendor, vendor_id
        self.copies, self.streams = [], []

    def create_data_transfer(self):
        copies = self.copies

        class Transfer(ToyTransfer):
            def copy(self, source, target, stream):
                ends = source.memory, target.memory
                copies.append(">".join(f"{end.name}{end.device_id or ''}" for end in ends))
                super().copy(source, target, stream)

        return Transfer(self.vendor_id)

    def create_stream(self, device):
        self.streams.append(super().create_stream(device))
        return self.streams[-1]


def open_session(nodes, outputs="y", providers=("toy",), options=None, inputs=None):
    inputs = inputs or {"x": (np.float32, ["n", 8])}
    model = make_model(nodes, inputs, outputs, {"w": WEIGHT})
    return epkit.InferenceSession(model.SerializeToString(), options, list(providers))


def product(**arguments):
    session = open_session([node("MatMul", "x w", "y")], **arguments)
    assert session.placement().counts() == {TOY: 1}
    return session


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
