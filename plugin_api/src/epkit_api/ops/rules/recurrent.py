"""Recurrent layers."""

from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    blaming,
    expect_choice,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.semantics.recurrence import GATES, directions_of
from epkit_api.ops.site import Site


@define("RNN", "GRU", "LSTM", work=work.recurring)
def recurrent(site: Site) -> list[Inferred]:
    attributes = site.attributes
    expect_choice(site, "layout", 0, 1)
    if not attributes.get("clip", 1) > 0:
        site.fail("clip must be positive, but is {}", attributes["clip"])
    with blaming(site):
        directions = len(directions_of(site.node))
    steps, batch, features = site.shape(0, 3)
    if attributes["layout"]:
        steps, batch = batch, steps
    declared = "hidden_size" in attributes
    hidden = positive_attribute(site, "hidden_size") if declared else site.shape(2, 3)[2]
    rows = GATES[site.node.op_type] * hidden
    expect_shape(site, 1, (directions, rows, features), "directions, gates * hidden, input size")
    expect_shape(site, 2, (directions, rows, hidden), "directions, gates * hidden, hidden")
    expect_shape(site, 3, (directions, 2 * rows), "directions, 2 * gates * hidden")
    expect_shape(site, 4, (batch,), "a length for each row of the batch")
    expect_shape(site, 7, (directions, 3 * hidden), "directions, 3 * hidden")
    state = (batch, directions, hidden) if attributes["layout"] else (directions, batch, hidden)
    for index in (5, 6):
        expect_shape(site, index, state, "a state for each direction and row of the batch")
    sequence = (batch, steps, directions, hidden) if attributes["layout"] else (steps, *state)
    return [sequence, state, state]
