"""When an attention's past and present are one buffer, of which only a part is filled."""

from epkit_api.graph import Node


def past_length_position(node: Node) -> int | None:
    """Which input is past_sequence_length, if past and present are buffers of one capacity."""
    if node.op_type == "MultiHeadAttention":
        return 8 if node.input(6) and node.input(8) else None
    return 6 if node.input(4) and node.attributes.get("past_present_share_buffer") else None
