"""What Microsoft's search operators take, and what their subgraphs take."""

from enum import IntEnum

from epkit_api.graph import Node, TensorType, Value

_MASKS = "vocab_mask prefix_vocab_mask attention_mask"
_GREEDY = f"input_ids max_length min_length repetition_penalty {_MASKS}"
_BEAMS = f"""
    input_ids max_length min_length num_beams num_return_sequences length_penalty
    repetition_penalty {_MASKS} decoder_input_ids logits_processor
"""
INPUTS = {
    "BeamSearch": _BEAMS.split(),
    "GreedySearch": _GREEDY.split(),
    "Sampling": f"{_GREEDY} presence_mask seed".split(),
    "WhisperBeamSearch": f"{_BEAMS} cross_qk_layer_head extra_decoding_ids temperature".split(),
}


class ModelType(IntEnum):
    GPT = 0
    ENCODER_DECODER = 1
    WHISPER = 2


def is_search(node: Node) -> bool:
    return node.op_type in INPUTS and node.domain == "com.microsoft"


def own_inputs(node: Node, body: str) -> tuple[Value, ...]:
    """A subgraph's inputs, without the outer values that it reads."""
    inputs = node.bodies[body].inputs
    return inputs[: len(inputs) - len(node.captures)]


def cache_count(node: Node) -> int:
    """How many tensors the decoder gives after its logits, and takes back in the next step."""
    return len(node.bodies["decoder"].outputs) - 1


def encoded_inputs(node: Node) -> list[str]:
    """The names of what an encoder's decoder takes between its tokens and its caches."""
    return [value.name for value in own_inputs(node, "decoder")[1 : -2 * cache_count(node)]]


def takes_one_token(node: Node) -> bool:
    """Whether an encoder's decoder is given only the last token, and not all so far."""
    return (node.bodies["decoder"].inputs[0].shape or ())[1:] == (1,)


def fixed_sizes(declared: TensorType) -> list[int | None] | None:
    """The sizes of a subgraph's input that are trusted: a cache's heads and their size."""
    if declared.shape is None:
        return None
    rank = len(declared.shape)
    return [
        size if rank >= 4 and rank - axis in (1, 3) and isinstance(size, int) else None
        for axis, size in enumerate(declared.shape)
    ]
