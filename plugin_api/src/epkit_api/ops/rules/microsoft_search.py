"""Text generation inside a model: a search for tokens around a decoder subgraph."""

from collections.abc import Callable, Mapping
from typing import Any

from epkit_api.dims import Dim, at_least, maximum, symbol
from epkit_api.errors import Unsupported
from epkit_api.graph import Graph
from epkit_api.ops.checks.expectations import expect_scalar, expect_shape
from epkit_api.ops.checks.operands import size_operand
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import AnyRule, Inferred
from epkit_api.ops.semantics.searches import (
    INPUTS,
    ModelType,
    cache_count,
    encoded_inputs,
    own_inputs,
)
from epkit_api.ops.site import Site

_PARAMETERS = {
    "input_ids": ":F",
    "max_length": ":int32",
    "num_beams": ":int32",
    "num_return_sequences": ":int32",
    "length_penalty": "?:T",
    "repetition_penalty": "?:T",
    "temperature": "?:T",
    "cross_qk_layer_head": "!",
    "extra_decoding_ids": "!",
}
_WHISPER_TOKENS = "beginning_timestamp no_speech no_timestamps start_of_lm transcribe translate"
_SHARED_BUFFERS = ("past_sequence_length", "beam_width", "cache_indirection")
_ENCODED = ("encoder_input_ids", "encoder_attention_mask", "encoder_hidden_states")
_MOST_FILTER_VALUE = -1000


def _define(
    op_type: str, outputs: str, supported: Mapping[str, list[int]], **defaults: Any
) -> Callable[[AnyRule], AnyRule]:
    common = {"decoder_start_token_id": -1, "no_repeat_ngram_size": 0, "vocab_size": -1}
    return define_contrib(
        op_type,
        inputs=" ".join(name + _PARAMETERS.get(name, "?:int32") for name in INPUTS[op_type]),
        outputs=outputs,
        types={"F": "int32 float float16", "T": "float float16"},
        required={"decoder": Graph, "eos_token_id": int, "pad_token_id": int},
        optional={"encoder": Graph, "init_decoder": Graph},
        defaults={**common, "model_type": 0, **defaults},
        supported={"model_type": [0, 1, 2], **supported},
    )


@_define("BeamSearch", "int32 float float", {}, early_stopping=0)
@_define(
    "WhisperBeamSearch",
    "int32 float float",
    {"decoder_output_cross_qk": [0], "model_type": [2]},
    early_stopping=0,
    model_type=2,
    **{f"{name}_token_id": -1 for name in _WHISPER_TOKENS.split()},
)
def beam_search(site: Site) -> list[Inferred]:
    batch, prompt, longest = _sizes(site)
    beams, returned = size_operand(site, 3, 1), size_operand(site, 4, 1)
    steps = maximum(longest - prompt, 0) if site.is_known(1) else symbol()
    vocabulary = site.attributes["vocab_size"]
    scores = (steps, batch, beams, vocabulary if vocabulary > 0 else symbol())
    return [(batch, returned, longest), (batch, returned), scores]


@_define("GreedySearch", "int32", {})
@_define(
    "Sampling",
    "int32",
    {"custom": [0, 1]},
    custom=0,
    filter_value=-1e20,
    min_tokens_to_keep=0,
    presence_penalty=0.0,
    temperature=1.0,
    top_p=0.0,
)
def single_search(site: Site) -> Inferred:
    if (value := site.attributes.get("filter_value", _MOST_FILTER_VALUE)) > _MOST_FILTER_VALUE:
        raise Unsupported(f"{site.node}: filter_value={value} is not implemented: it must exclude")
    batch, _, longest = _sizes(site)
    return batch, longest


def _sizes(site: Site) -> tuple[Dim, Dim, Dim]:
    """The batch, and the sequences' length at the start and at most."""
    kind = site.attributes["model_type"]
    _check_subgraphs(site)
    at = {name: index for index, name in enumerate(INPUTS[site.node.op_type]) if site.has(index)}
    for name, index in at.items():
        if not name.endswith(("_ids", "_mask")):
            expect_scalar(site, index)
    dtype, is_audio = site.value(0).dtype, kind == ModelType.WHISPER
    if dtype is not None and (dtype.kind == "f") != is_audio:
        site.fail("model_type {} takes no input_ids of {}", kind, dtype)
    batch, length = site.shape(0, 3 if is_audio else 2)[:2]
    if "attention_mask" in at and not is_audio:
        expect_shape(site, at["attention_mask"], (batch, length), "that of input_ids")
    prompt = length if kind == ModelType.GPT else 1
    if is_audio and "decoder_input_ids" in at:
        prompt = site.shape(at["decoder_input_ids"], 2)[1]
        expect_shape(site, at["decoder_input_ids"], (batch, prompt), "batch, sequence")
    elif "decoder_input_ids" in at:
        raise Unsupported(f"{site.node}: decoder_input_ids is implemented only for Whisper")
    elif kind != ModelType.GPT and site.attributes["decoder_start_token_id"] < 0:
        site.fail("it needs decoder_start_token_id")
    site.require(at_least(prompt, 1), "its sequences must start with a token")
    return batch, prompt, size_operand(site, 1, 1)


def _check_subgraphs(site: Site) -> None:
    node, caches = site.node, cache_count(site.node)
    for value in own_inputs(node, "decoder"):
        if value.name in _SHARED_BUFFERS:
            raise Unsupported(f"{node}: a decoder that takes '{value.name}' is not implemented")
    if caches < 1:
        site.fail("its decoder must give logits and then its caches")
    if site.attributes["model_type"] == ModelType.GPT:
        _check_gpt(site, caches)
    else:
        _check_encoder_and_decoder(site, caches)


def _check_gpt(site: Site, caches: int) -> None:
    for name, body in site.node.bodies.items():
        inputs = own_inputs(site.node, name)
        if (len(inputs), len(body.outputs)) != (3 + caches, 1 + caches):
            site.fail("its {} must take tokens, positions, a mask and {} caches", name, caches)
        shape = inputs[3].shape or ()
        if len(shape) != 5 or not all(isinstance(size, int) for size in shape[2::2]):
            site.fail("'{}' must have rank 5, and fixed heads and head size", inputs[3].name)


def _check_encoder_and_decoder(site: Site, caches: int) -> None:
    node = site.node
    if "encoder" not in node.bodies:
        site.fail("the attribute 'encoder' is missing")
    is_audio = site.attributes["model_type"] == ModelType.WHISPER
    found = len(own_inputs(node, "encoder")), len(node.bodies["encoder"].outputs)
    forms = [(2, 2 + 2 * caches)] if is_audio else [(3, 2 + 2 * caches), (2, caches)]
    if found not in forms:
        site.fail("its encoder's numbers of inputs and outputs are {}, expected {}", found, forms)
    if len(own_inputs(node, "decoder")) <= 2 * caches:
        site.fail("its decoder must take tokens and {} caches", 2 * caches)
    known = _ENCODED[2:] if is_audio else _ENCODED[:2] if found[1] == caches else _ENCODED
    for name in encoded_inputs(node):
        if name not in known:
            site.fail("its decoder takes '{}', expected one of {}", name, ", ".join(known))
