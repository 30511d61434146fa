"""Sessions on the example provider, which emits the shared lowering's primitives."""

import epkit
from tests.support.rated import unweighed
from toy_provider.plugin import ToyFactory


def on_toy(model, *, compiled=False):
    """All of the model is one partition there."""
    source = model.SerializeToString()
    if compiled:
        source = epkit.ModelCompiler(None, source, providers=[ToyFactory()]).compile_to_bytes()
    session = epkit.InferenceSession(source, unweighed(), [ToyFactory(), "cpu"])
    assert [part.provider for part in session.placement().partitions] == [ToyFactory.name]
    return session


def steps_of(session):
    return session.placement().partitions[0].note.removeprefix("steps: ")
