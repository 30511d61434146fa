"""The search operators against ONNX Runtime, around subgraphs whose logits use every input."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from epkit_api.errors import EpkitError, RunError, Unsupported
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.searches import INPUTS
from tests.support.models import floats, make_model
from tests.support.native import cpu_session, run_with_steps
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_plain
from tests.support.plain_device import ToyFactory
from tests.support.platforms import needs_linux
from tests.support.providers import session_on
from tests.support.toys import TOY

VOCABULARY, PAD, EOS, FIRST_TIMESTAMP = 16, 0, 5, 11
CACHE = "float[b,1,{},4]".format
LOGITS = f"float[b,s,{VOCABULARY}] logits"
PASTS = ", ".join(
    f"{CACHE(axis)} past_{part}_{kind}_0"
    for kind, axis in (("self", "p"), ("cross", "e"))
    for part in ("key", "value")
)
OWN = f"{CACHE('t')} present_key_self_0, {CACHE('t')} present_value_self_0"
CROSS = f"{CACHE('e')} present_key_cross_0, {CACHE('e')} present_value_cross_0"
CONSTANTS = {
    "table": floats(VOCABULARY, 4),
    "places": floats(40, 4, seed=1),
    "head": floats(4, VOCABULARY, seed=2) * 2,
    **{f"axis{axis}": np.array([axis]) for axis in range(3)},
}


def subgraph(inputs, outputs, text):
    graph = onnx.parser.parse_graph(f"g ({inputs}) => ({outputs}) {{ {text} }}")
    used = [name for name in CONSTANTS if name in text and name != "head"]
    graph.initializer.extend(numpy_helper.from_array(CONSTANTS[name], name) for name in used)
    return graph


def gpt(more_inputs="", function="Sin"):
    inputs = "int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask"
    text = f"""
        word = Gather(table, input_ids) place = Gather(places, position_ids) x = Add(word, place)
        one = Unsqueeze(x, axis1) half = Unsqueeze(one, axis0) new = Concat<axis=0>(half, half)
        present_0 = Concat<axis=3>(past_0, new)
        both = ReduceSum<keepdims=0>(present_0, axis0) keys = Squeeze(both, axis1)
        seen = Cast<to=1>(attention_mask) weights = Unsqueeze(seen, axis1)
        memory = MatMul(weights, keys) total = Add(x, memory) y = {function}(total)
        logits = MatMul(y, head)
    """
    inputs += f", float[2,b,1,p,4] past_0{more_inputs}"
    return subgraph(inputs, f"{LOGITS}, float[2,b,1,t,4] present_0", text)


def decoding(tokens, past, cross):
    keep = "Concat<axis=2>(past_{}_self_0, {})" if past else "Identity({1})"
    return f"""
        x = Gather(table, {tokens}) key = Unsqueeze(x, axis1) value = Cos(key)
        present_key_self_0 = {keep.format("key", "key")}
        present_value_self_0 = {keep.format("value", "value")}
        own = Mul(present_key_self_0, present_value_self_0)
        other = Add({cross}_key_cross_0, {cross}_value_cross_0) all = Concat<axis=2>(own, other)
        memory = ReduceSum<keepdims=0>(all, axis2) total = Add(x, memory) y = Sin(total)
        logits = MatMul(y, head)
    """


def encoder_and_decoder(kind):
    inputs = "int32[b,e] encoder_input_ids, int32[b,e] encoder_attention_mask"
    text = """
        words = Gather(table, encoder_input_ids) seen = Cast<to=1>(encoder_attention_mask)
        weights = Unsqueeze(seen, axis2) encoder_hidden_states = Mul(words, weights)
    """
    taken = "int32[b,e] encoder_attention_mask, "
    if kind == "whisper":
        inputs, taken = "float[b,e,4] encoder_input_ids", ""
        text = "encoder_hidden_states = Tanh(encoder_input_ids)"
    text += """
        present_key_cross_0 = Unsqueeze(encoder_hidden_states, axis1)
        present_value_cross_0 = Abs(present_key_cross_0)
    """
    outputs = CROSS
    if kind != "t5":
        inputs += ", int32[b,s] decoder_input_ids"
        outputs = f"{LOGITS}, float[b,e,4] encoder_hidden_states, {OWN}, {CROSS}"
        text += decoding("decoder_input_ids", False, "present")
        taken += "float[b,e,4] encoder_hidden_states, "
    length = "s" if kind == "t5 given all tokens" else 1
    steps = decoding("input_ids", True, "past")
    return {
        "encoder": subgraph(inputs, outputs, text),
        "decoder": subgraph(
            f"int32[b,{length}] input_ids, {taken}{PASTS}", f"{LOGITS}, {OWN}", steps
        ),
        "model_type": 2 if kind == "whisper" else 1,
        "decoder_start_token_id": 6,
    }


def search(op_type, kind="gpt", outputs=None, **settings):
    """A model and its feeds. A setting is an input if the operator has one of that name."""
    prompts = np.array([[0, 0, 3, 7], [4, 9, 2, 1], [0, 8, 8, 0]], np.int32)
    given = {"input_ids": floats(3, 5, 4) if kind == "whisper" else prompts, "max_length": 12}
    given |= {"min_length": 0, "repetition_penalty": 1.0, "eos_token_id": EOS, "pad_token_id": PAD}
    given |= {"decoder": gpt()} if kind == "gpt" else encoder_and_decoder(kind)
    if has_beams := "Beam" in op_type:
        given |= {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 1.0}
    given |= settings
    feeds = {name: given.pop(name) for name in INPUTS[op_type] if name in given}
    for name, value in feeds.items():
        feeds[name] = np.array(
            value, np.float32 if np.asarray(value).dtype.kind == "f" else "i4", ndmin=1
        )
    names = [name if name in feeds else "" for name in INPUTS[op_type]]
    results = ["sequences", "sequence_scores", "scores", "more"][: outputs or 1 + has_beams]
    searching = helper.make_node(op_type, names, results, domain=MICROSOFT, **given)
    constants = {"head": CONSTANTS["head"]}
    inputs = {
        name: (x.dtype, ["batch", *x.shape[1:]]) if x.ndim > 1 else x for name, x in feeds.items()
    }
    return make_model([searching], inputs, " ".join(results), constants), feeds


def assert_as_onnxruntime(model, feeds):
    got = cpu_session(model).run(None, feeds)
    if len(got) == 2:  # in a batch, ONNX Runtime ends one prompt's beams by another's scores
        rows = (
            {name: x[[row]] if x.ndim > 1 else x for name, x in feeds.items()}
            for row in range(len(got[0]))
        )
        alone = [run_onnxruntime(model, row) for row in rows]
        wanted = [np.concatenate(parts) for parts in zip(*alone, strict=True)]
    else:
        wanted = run_onnxruntime(model, feeds)
    if len(got) == 1:  # it writes nothing after the step at which all have ended
        wanted[0][:, np.flatnonzero(got[0].any(0))[-1] + 2 :] = PAD
    assert_same(got, wanted, atol=1e-4)
    return got


def mask(*shape):
    return np.resize([1, 0, 1, 1, 1, 1, 0], (*shape, VOCABULARY))


CONSTRAINTS = [
    {},
    {"min_length": 9},
    {"repetition_penalty": 1.8},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"vocab_mask": mask()},
    {"prefix_vocab_mask": mask(3)},
    {"attention_mask": [[0, 1, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]},
    {"init_decoder": gpt(function="Cos")},
]


@pytest.mark.parametrize("op_type", ["BeamSearch", "GreedySearch"])
@pytest.mark.parametrize("settings", CONSTRAINTS, ids=lambda settings: "".join(settings))
def test_constraints(op_type, settings):
    assert_as_onnxruntime(*search(op_type, **settings))


@pytest.mark.parametrize("early_stopping", [0, 1])
@pytest.mark.parametrize(("beams", "length_penalty"), [(1, 1.0), (2, 0.0), (4, 0.6), (3, 2.0)])
@pytest.mark.parametrize("prompt", [[3, 7], [9, 1]])
def test_finished_beams(prompt, beams, length_penalty, early_stopping):
    counts = {"num_beams": beams, "num_return_sequences": beams, "max_length": 30}
    options = {"length_penalty": length_penalty, "early_stopping": early_stopping}
    assert_as_onnxruntime(*search("BeamSearch", input_ids=[prompt], **counts, **options))


def test_the_scores_of_every_step():
    assert_as_onnxruntime(*search("BeamSearch", outputs=3, min_length=12))


@pytest.mark.parametrize("kind", ["t5", "t5 that begins to decode", "t5 given all tokens"])
@pytest.mark.parametrize("settings", [CONSTRAINTS[0], CONSTRAINTS[6], CONSTRAINTS[7]])
def test_an_encoder_and_a_decoder(kind, settings):
    assert_as_onnxruntime(*search("BeamSearch", kind, **settings))


@pytest.mark.parametrize("settings", [{}, {"decoder_input_ids": [[6, 2], [6, 3], [6, 4]]}])
@pytest.mark.parametrize("more", [{}, {"temperature": 0.5}, {"logits_processor": 1}])
def test_whisper(settings, more):
    names = "translate transcribe start_of_lm no_timestamps beginning_timestamp".split()
    tokens = {f"{name}_token_id": token for token, name in enumerate(names, 7)}
    model, feeds = search("WhisperBeamSearch", "whisper", **tokens, **settings, **more)
    assert (assert_as_onnxruntime(model, feeds)[0] >= FIRST_TIMESTAMP).any()


@pytest.mark.parametrize(
    "settings",
    [
        {"top_p": 1.0},
        {"top_p": 0.9, "seed": 7, "temperature": 3.0},
        {"top_p": 0.7, "seed": 8, "temperature": 3.0, "custom": 1},
        {"top_p": 0.1, "seed": 9, "temperature": 3.0, "min_tokens_to_keep": 4},
        {"top_p": 0.0, "min_tokens_to_keep": 1},
    ],
)
@pytest.mark.parametrize("batch", [1, 3])
@needs_linux("the generator whose tokens epkit repeats; ONNX Runtime takes its C++ library's")
def test_a_seed_draws_the_same_tokens(settings, batch):
    prompts = [[3, 7], [9, 1], [2, 2]][:batch]
    assert_as_onnxruntime(*search("Sampling", input_ids=prompts, min_length=12, **settings))


def test_a_large_presence_penalty_bans_what_the_mask_marks():
    """ONNX Runtime does not lower the marked tokens."""
    penalized = {"presence_penalty": 1e4, "presence_mask": np.tile(1 - mask(), (3, 1))}
    got, banned, free = (
        run_plain(*search("Sampling", top_p=0.9, **settings))[0].tolist()
        for settings in (penalized, {"vocab_mask": mask()}, {})
    )
    assert got == banned != free


@pytest.mark.parametrize("kind", ["gpt", "t5", "whisper"])
def test_subgraphs_are_typed_and_run_natively(kind):
    model, feeds = search("BeamSearch", kind, outputs=3, vocab_size=VOCABULARY)
    graph = check_inference(model, feeds)[2]
    outputs, steps = run_with_steps(cpu_session(model), feeds)
    assert [value.static_shape for value in graph.outputs] == [y.shape for y in outputs]
    assert_same(outputs, run_plain(model, feeds), atol=1e-4)
    assert len(steps) > 12
    assert len([step for step in steps if step.startswith("numpy")]) <= 1


@pytest.mark.parametrize(("kind", "products"), [("gpt", 1), ("t5", 1), ("whisper", 2)])
def test_a_device_computes_the_logits_of_each_subgraph(kind, products):
    model, feeds = search("BeamSearch", kind)
    session = session_on(model, ToyFactory())
    assert_same(session.run(None, feeds), run_plain(model, feeds), atol=1e-4)
    placed = [(node.provider, node.op_type) for node in session.placement().nodes]
    assert ("core", "BeamSearch") in placed
    assert [op_type for provider, op_type in placed if provider == TOY] == ["MatMul"] * products


def test_padding_of_the_vocabulary_is_never_chosen():
    allowed = np.arange(VOCABULARY) < 10
    cut, masked = (
        run_plain(*search("GreedySearch", **settings))
        for settings in ({"vocab_size": 10}, {"vocab_mask": allowed})
    )
    assert_same(cut, masked)


@pytest.mark.parametrize("op_type", ["BeamSearch", "GreedySearch"])
def test_an_empty_batch(op_type):
    model, feeds = search(op_type, input_ids=np.zeros((0, 4), np.int32))
    sequences = cpu_session(model).run(None, feeds)[0]
    assert (len(sequences), sequences.shape[-1]) == (0, 12)


@pytest.mark.parametrize(
    ("op_type", "settings", "error", "message"),
    [
        (
            "BeamSearch",
            {"decoder": gpt(", int32[1] past_sequence_length")},
            Unsupported,
            "past_seq",
        ),
        ("BeamSearch", {"decoder": gpt(", int32[1] other")}, EpkitError, "and 1 caches"),
        ("BeamSearch", {"model_type": 1}, EpkitError, "'encoder' is missing"),
        ("BeamSearch", {"max_length": 4}, RunError, "max_length is 4"),
        ("BeamSearch", {"num_beams": 0}, EpkitError, "num_beams"),
        ("BeamSearch", {"num_return_sequences": 4}, RunError, "num_return_sequences is 4"),
        ("BeamSearch", {"logits_processor": 1}, RunError, "beginning_timestamp_token_id"),
        ("GreedySearch", {"vocab_mask": [1, 1]}, RunError, r"vocab_mask must have shape \[16\]"),
        ("GreedySearch", {"vocab_size": 17}, RunError, "17 or more"),
        ("GreedySearch", {"repetition_penalty": 0.0}, RunError, "repetition_penalty"),
        ("Sampling", {"filter_value": 0.0}, Unsupported, "filter_value"),
        ("Sampling", {"outputs": 2}, Unsupported, "first 1 outputs"),
        ("WhisperBeamSearch", {"kind": "whisper", "outputs": 4}, Unsupported, "first 3 outputs"),
        (
            "WhisperBeamSearch",
            {"kind": "whisper", "extra_decoding_ids": [[1]]},
            Unsupported,
            "extra",
        ),
    ],
)
def test_refusals(op_type, settings, error, message):
    model, feeds = search(op_type, **settings)
    with pytest.raises(error, match=message):
        cpu_session(model).run(None, feeds)
