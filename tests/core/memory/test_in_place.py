"""What core lends to a program that overwrites whatever it is given."""

import numpy as np
import pytest

from epkit import InvalidArgument, OrtValue
from tests.support.models import floats, make_model, node
from tests.support.providers import NumpyFactory, NumpyProvider, operators, session_on
from tests.support.toys import close

X = floats(3, 8)
FREE = (np.float32, ["n", 8])


class Negating:
    """A session whose first provider takes the one Neg, from x to y."""

    def __init__(self, monkeypatch, more=(), outputs="y", pairs=((0, 0),)):
        self.was_in_place = None
        monkeypatch.setattr(NumpyProvider, "in_place", lambda *_: pairs)
        factory = NumpyFactory(operators("Neg"), wrap=lambda *_: self._negate)
        model = make_model([node("Neg", "x", "y"), *more], {"x": FREE, "u": FREE}, outputs)
        self.session, self.state = session_on(model, factory), X.copy()
        self.binding = self.session.io_binding()
        self.binding.bind_cpu_input("x", self.state)
        self.binding.bind_cpu_input("u", X)
        for name in outputs.split():
            self.binding.bind_output(name)
        self.bind_output("y", self.state)

    def bind_output(self, name, array):
        self.binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))

    def run(self):
        self.session.run_with_iobinding(self.binding)
        return self.binding.copy_outputs_to_cpu()

    def _negate(self, inputs, context):
        room = context.output(0, inputs[0].shape, np.float32)
        self.was_in_place = room is inputs[0]
        return [np.negative(inputs[0], out=room)]


@pytest.mark.parametrize("declares", [True, False])
def test_only_a_program_that_asks_gets_its_input_to_write_to(monkeypatch, declares):
    negating = Negating(monkeypatch, pairs=[(0, 0)] * declares)
    for sign in (-1, 1):
        close(negating.run(), [sign * X])
        assert negating.was_in_place is declares
    close(negating.session.run(None, {"x": negating.state, "u": X}), [-X])
    close(negating.state, X)


@pytest.mark.parametrize(
    ("more", "outputs", "wanted"),
    [([node("Sub", "x y", "z")], "y z", 2 * X), ([], "y x", X)],
    ids=["another partition", "another output"],
)
def test_an_old_value_that_is_still_needed_is_kept(monkeypatch, more, outputs, wanted):
    negating = Negating(monkeypatch, more, outputs)
    close(negating.run(), [-X, wanted])
    assert negating.was_in_place is False


def test_each_new_binding_is_looked_at(monkeypatch):
    negating = Negating(monkeypatch, [node("Sub", "u y", "z")], "y z")
    close(negating.run(), [-X, 2 * X])
    assert negating.was_in_place
    negating.binding.bind_cpu_input("u", negating.state)
    close(negating.run(), [X, -2 * X])
    assert not negating.was_in_place
    negating.binding.bind_cpu_input("u", 3 * X)
    close(negating.run(), [-X, 4 * X])
    assert negating.was_in_place
    other = 5 * X
    negating.binding.bind_cpu_input("x", other)
    close(negating.run(), [-5 * X, 8 * X])
    close(other, 5 * X)


def test_an_output_that_overlaps_its_input_in_part_is_copied(monkeypatch):
    negating, rows = Negating(monkeypatch), floats(4, 8)
    negating.binding.bind_cpu_input("x", rows[:3])
    negating.bind_output("y", rows[1:])
    close(negating.run(), [-floats(4, 8)[:3]])
    assert negating.was_in_place is False


def test_two_outputs_on_one_buffer_spoil_no_third():
    nodes = [node("Neg", "x", "a"), node("Abs", "x", "b"), node("Sub", "a b", "c")]
    session = session_on(make_model(nodes, {"x": FREE}, "a b c"), "cpu")
    binding, shared = session.io_binding(), OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("a", shared)
    binding.bind_ortvalue_output("b", shared)
    binding.bind_output("c")
    session.run_with_iobinding(binding)
    close(binding.get_outputs()[2].numpy(), -X - abs(X))


def test_a_feed_that_is_converted_is_read_afresh(monkeypatch):
    negating, wide = Negating(monkeypatch, [node("Abs", "u", "z")], "y z"), floats(3, 16)
    negating.binding.bind_cpu_input("u", wide[:, ::2])
    for _ in range(3):
        wide += 1
        close(negating.run()[1], abs(wide[:, ::2]))


def test_an_array_that_is_frozen_later_is_not_written(monkeypatch):
    negating = Negating(monkeypatch)
    negating.run()
    negating.state.flags.writeable = False
    with pytest.raises(InvalidArgument, match="read-only"):
        negating.run()
    close(negating.state, -X)


def test_a_binding_serves_a_session_whose_providers_have_changed(monkeypatch):
    negating = Negating(monkeypatch)
    negating.run()
    negating.session.set_providers(["cpu"])
    close(negating.run(), [X])
