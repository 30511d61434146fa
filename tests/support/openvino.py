"""Sessions on the OpenVINO provider."""

import epkit
from epkit_openvino.plugin import OpenVinoFactory
from tests.support.oracles import assert_same, run_plain

NAME = OpenVinoFactory.name
DETOUR = "the CPU provider runs its partition"


def open_session(model, session_options=None, **options):
    source = model.SerializeToString() if hasattr(model, "graph") else model
    providers = [(OpenVinoFactory(), {"device_type": "CPU", **options})]
    return epkit.InferenceSession(source, session_options, providers=providers)


def on_openvino(session):
    """The operators that OpenVINO runs, in the model's order."""
    return [node.op_type for node in session.placement().nodes if node.provider == NAME]


def refusals(session):
    return {n.op_type: n.refusals[NAME] for n in session.placement().nodes if n.refusals}


def assert_right(session, model, feeds):
    assert_same(session.run(None, feeds), run_plain(model, feeds))


def assert_all_on_openvino(model, *feed_sets):
    session = open_session(model)
    for feeds in feed_sets:
        assert_right(session, model, feeds)
    assert on_openvino(session) == [node.op_type for node in model.graph.node]
