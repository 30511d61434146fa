"""Tokens and logits, against ONNX Runtime on each whole sequence."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import epkit
from epkit.generation import ContextFull, LanguageModel
from tests.support.decoders import CONTEXT, END, VOCABULARY, Oracle, genai_folder
from tests.support.plain_device import ToyFactory
from tests.support.providers import NumpyFactory, operators


def tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()


def assert_right(generator, oracle):
    expected = [oracle.logits(sequence) for sequence in generator.sequences]
    assert_allclose(generator.logits(), expected, atol=1e-3)


@pytest.fixture
def runs(model, monkeypatch):
    """For each run: its number of tokens, and that of its rows of logits."""
    seen, run_to = [], model.session._run_to

    def noting(targets, feeds, *rest):
        results = run_to(targets, feeds, *rest)
        seen.append((np.asarray(feeds["input_ids"]).shape[1], results[0].shape()[1]))
        return results

    monkeypatch.setattr(model.session, "_run_to", noting)
    return seen


def test_a_prompt_goes_in_chunks_with_logits_for_one_token(model, oracle, runs):
    generator = model.generator(chunk_size=16)
    generator.append([tokens(40)])
    written = [generator.step()[0] for _ in range(5)]
    assert written == oracle.greedy(tokens(40), 5)
    assert runs == [(16, 1), (16, 1), (8, 1)] + [(1, 1)] * 4


@pytest.mark.parametrize("chunk", [1, 4, 512])
def test_unequal_prompts_and_unequal_additions(model, oracle, chunk):
    generator = model.generator(batch_size=3, chunk_size=chunk)
    for lengths in [(1, 13, 6), (5, 0, 2), (2, 2, 2)]:
        generator.append(tokens(length, seed) for seed, length in enumerate(lengths))
        for _ in range(3):
            assert_right(generator, oracle)
            generator.step()


def test_a_sequence_ends_while_the_others_go_on(model, oracle, runs):
    generator = model.generator(batch_size=2)
    generator.append([tokens(9), tokens(4, 1)])
    generator.logits()[0, END] = 100
    runs.clear()
    steps = [generator.step() for _ in range(4)]
    assert [first for first, _ in steps] == [END, None, None, None]
    assert generator.sequences == [tokens(9), tokens(4, 1) + oracle.greedy(tokens(4, 1), 4)]
    assert runs == [(1, 1)] * 3
    generator.append([[5], [6]])
    assert generator.ended == [False, False]
    assert_right(generator, oracle)


def test_rewinding_reads_only_what_is_new(model, oracle, runs):
    generator = model.generator()
    generator.append([tokens(30)])
    generator.step()
    generator.rewind(12)
    assert_right(generator, oracle)
    generator.append([tokens(3, 1)])
    assert_right(generator, oracle)
    assert generator.sequences == [tokens(12) + tokens(3, 1)]
    assert [count for count, _ in runs] == [30, 1, 3]


@pytest.mark.parametrize("after_the_run", [False, True])
def test_an_interrupted_prompt_can_go_on(model, oracle, monkeypatch, after_the_run):
    generator, run_to, calls = (
        model.generator(batch_size=2, chunk_size=8),
        model.session._run_to,
        [],
    )

    def interrupted(*arguments):
        calls.append(run_to(*arguments) if len(calls) != 2 or after_the_run else None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(model.session, "_run_to", interrupted)
    generator.append([tokens(30), tokens(11, 1)])
    with pytest.raises(KeyboardInterrupt):
        generator.step()
    assert_right(generator, oracle)


def test_a_full_context_is_an_error_that_rewinding_cures(model, oracle):
    generator = model.generator()
    with pytest.raises(ContextFull, match=f"takes {CONTEXT} tokens.* needs {CONTEXT + 1}"):
        generator.append([tokens(CONTEXT + 1)])
    generator.append([tokens(CONTEXT - 1)])
    generator.step()
    with pytest.raises(ContextFull):
        generator.step()
    generator.rewind(20)
    assert_right(generator, oracle)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([[-1]], "-1 is not"), ([[VOCABULARY]], "259 tokens"), ([1], "a list"), ([[1], [2]], "got 2")],
)
def test_wrong_tokens_are_named(model, rows, cause):
    with pytest.raises(epkit.InvalidArgument, match=cause):
        model.generator().append(rows)


def test_shared_buffers_grow_with_use_and_are_bound_only_then(genai, monkeypatch):
    bound, bind = [], epkit.IOBinding.bind_ortvalue_output

    def noting(binding, name, value):
        assert binding.inputs[name.replace("present", "past_key_values")] is value
        bound.append(value.shape()[2])
        bind(binding, name, value)

    monkeypatch.setattr(epkit.IOBinding, "bind_ortvalue_output", noting)
    generator = LanguageModel(genai).generator()
    for seed in range(14):
        generator.append([tokens(48, seed)])
        generator.step()
    assert bound == [256] * 4 + [512] * 4 + [CONTEXT] * 4
    assert_right(generator, Oracle(genai))


def test_all_tokens_are_rotated_anew_past_the_switch(tmp_path):
    folder = genai_folder(tmp_path, switch=20)
    generator, oracle = LanguageModel(folder).generator(chunk_size=8), Oracle(folder)
    for length in (19, 20, 21, 22, 40, 10, 35):
        generator.replace([tokens(length)])
        assert_right(generator, oracle)


def test_a_windowed_cache_can_be_rewound(tmp_path):
    folder = genai_folder(tmp_path, window=8)
    generator = LanguageModel(folder).generator()
    model = onnx.load(folder / "model.onnx")
    for node in model.graph.node:
        for attribute in (a for a in node.attribute if a.name == "sliding_window_cache"):
            attribute.i = 0
    (tmp_path / "plain").mkdir()
    onnx.save(model, tmp_path / "plain/model.onnx")
    for length in (300, 30):
        generator.replace([tokens(length)])
        assert_right(generator, Oracle(tmp_path / "plain"))


def test_logits_that_mix_tokens_are_computed_whole(genai, copy_of):
    folder = copy_of(genai)
    model = onnx.load(folder / "model.onnx")
    model.graph.node[-1].output[0] = "each"
    model.graph.node.append(onnx.helper.make_node("Softmax", ["each"], ["logits"], axis=1))
    onnx.save(model, folder / "model.onnx")
    generator = LanguageModel(folder).generator()
    generator.append([tokens(9)])
    assert_right(generator, Oracle(folder))


def test_narrow_logits_are_widened_by_the_model(genai, copy_of):
    folder = copy_of(genai)
    model = onnx.load(folder / "model.onnx")
    model.graph.node[-1].output[0] = "wide"
    half = model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    model.graph.node.append(onnx.helper.make_node("Cast", ["wide"], ["logits"], to=half))
    onnx.save(model, folder / "model.onnx")
    generator = LanguageModel(folder).generator()
    generator.append([tokens(9)])
    logits = generator.logits()
    assert logits.dtype == np.float32 and (logits == logits.astype(np.float16)).all()
    assert_allclose(logits[0], Oracle(genai).logits(tokens(9)), atol=2e-2)


@pytest.mark.parametrize(
    "factory", [ToyFactory, lambda: NumpyFactory(operators("GroupQueryAttention", "Concat"))]
)
def test_other_providers_take_part(folder, oracle, factory):
    model = LanguageModel(folder, providers=[factory()])
    generator = model.generator()
    generator.append([tokens(9)])
    assert [generator.step()[0] for _ in range(3)] == oracle.greedy(tokens(9), 3)
    assert len(model.session.placement().counts()) == 2
