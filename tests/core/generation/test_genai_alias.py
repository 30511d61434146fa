"""`import onnxruntime_genai` under the alias."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import epkit
from epkit.alias import genai as alias
from tests.support.decoders import PAD, Oracle
from tests.support.platforms import needs_memory_maps

PROGRAM = Path(__file__).with_name("genai_program.py")
og = SimpleNamespace(**alias.names())


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def model(genai):
    return og.Model(str(genai))


def generator_of(model, **search):
    params = og.GeneratorParams(model)
    params.set_search_options(**search)
    return og.Generator(model, params)


@needs_memory_maps
def test_a_chat_program_gives_the_real_librarys_tokens(genai):
    theirs, is_real = python(PROGRAM, genai)
    ours, is_real_too = python("-m", "epkit", "exec", PROGRAM, genai)
    assert (is_real, is_real_too) == (True, False)
    assert all(len(set(text)) > 3 for _, (text, *_) in theirs["chat"][:3])
    for part in theirs:
        assert ours[part] == theirs[part]


def test_every_name_of_the_real_library_works_or_is_refused():
    listing = """if True:
        import json, onnxruntime_genai as og
        public = lambda owner: [name for name in dir(owner) if name[0] != "_"]
        print(json.dumps({name: public(getattr(og, name)) for name in public(og)}))"""
    real = python("-c", listing)
    assert real.keys() - vars(og).keys() == {"onnxruntime_genai"}
    attributes = {"type", "eos_token_ids", *(name for name in real["Tokenizer"] if "_id" in name)}
    for name in ("Config", "Generator", "GeneratorParams", "Model", "Tensor", "Tokenizer"):
        assert {*real[name]} - {*dir(getattr(og, name))} <= attributes


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("Images.open", lambda _: og.Images.open("a.png")),
        ("Adapters", lambda model: og.Adapters(model)),
        ("Model.create_multimodal_processor", lambda model: model.create_multimodal_processor()),
        ("set_guidance", lambda model: og.GeneratorParams(model).set_guidance("regex", "a")),
        ("get_output", lambda model: generator_of(model).get_output("logits")),
        ("num_beams", lambda model: generator_of(model, num_beams=2)),
        ("top_q", lambda model: generator_of(model, top_q=2)),
    ],
)
def test_the_rest_is_refused_by_name(model, name, use):
    with pytest.raises(epkit.Unsupported, match=name) as caught:
        use(model)
    assert isinstance(caught.value, RuntimeError)


def test_padding_does_not_reach_the_model(genai, model):
    generator = generator_of(model, batch_size=2, max_length=12)
    generator.append_tokens(og.Tokenizer(model).encode_batch(["abcdef", "gh"]))
    while not generator.is_done():
        generator.generate_next_token()
    expected = [*b"gh", *[PAD] * 4, *Oracle(genai).greedy(list(b"gh"), 6)]
    assert generator.get_sequence(1).tolist() == expected


def test_draws_follow_the_seed(model):
    def write(**search):
        generator = generator_of(model, max_length=16, temperature=2.0, **search)
        generator.append_tokens([1, 2])
        while not generator.is_done():
            generator.generate_next_token()
        return generator.get_sequence(0).tolist()

    assert write(do_sample=True, random_seed=1) == write(do_sample=True, random_seed=1)
    assert write(do_sample=True, random_seed=1) != write(do_sample=True, random_seed=2)
    assert write(random_seed=1) == write(random_seed=2)


def test_a_folder_cannot_make_a_session_write_files(genai, tmp_path):
    config, options = og.Config(genai), {"enable_profiling": str(tmp_path / "profile")}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    with pytest.warns(RuntimeWarning, match="enable_profiling"):
        og.Model(config)._decoder.close()
    assert list(tmp_path.iterdir()) == []
