"""Replies, chats and their settings."""

import json
import shutil

import pytest

import epkit
from epkit.generation import ContextFull, LanguageModel
from epkit.generation.tokenizer import TextStream, Tokenizer
from tests.support.decoders import BEGIN, CONTEXT, END
from tests.support.manual import examples_of


def turn(*texts):
    roles = ["user", "assistant"] * len(texts)
    said = [[*f"{role}: {text}".encode(), END] for role, text in zip(roles, texts, strict=False)]
    return [BEGIN, *(token for message in said for token in message), *b"assistant: "]


def test_a_prompt_is_answered_or_continued(model, oracle):
    assert model.generate("Hi", max_new_tokens=6).encode() == bytes(oracle.greedy(turn("Hi"), 6))
    pieces = list(model.stream("Hi", raw=True, max_new_tokens=6))
    assert pieces == list(map(chr, oracle.greedy(list(b"Hi"), 6)))
    assert model.generate("", raw=True, max_new_tokens=1) == chr(*oracle.greedy([BEGIN], 1))


def test_a_batch_gives_what_each_prompt_does_alone(model):
    prompts = ["A", "A much longer one", "Between"]
    stop = model.generate(prompts[1], max_new_tokens=3)[-1]
    settings = {"max_new_tokens": 12, "stop_tokens": [stop]}
    alone = [model.generate(prompt, **settings) for prompt in prompts]
    assert len(alone[1]) < 3 < max(map(len, alone))
    assert model.generate(prompts, **settings) == alone


def test_draws_follow_the_seed(model):
    def write(**settings):
        return model.generate("Hi", max_new_tokens=12, **settings)

    assert write(temperature=1, seed=1) == write(temperature=1, seed=1) == write(top_p=1, seed=1)
    assert write(temperature=1, seed=1) != write(temperature=1, seed=2)
    assert write(temperature=1, top_k=1) == write(temperature=1, top_p=1e-6) == write()
    assert write(repetition_penalty=50) != write()
    with pytest.raises(epkit.InvalidArgument, match="temperature"):
        write(temprature=1)


def test_the_folder_gives_the_defaults(optimum, copy_of):
    plain, folder = LanguageModel(optimum), copy_of(optimum)
    stated = {"temperature": 2, "top_k": 5}
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, **stated}))
    drawn = LanguageModel(folder).generate("Hi", seed=3, max_new_tokens=12)
    assert drawn == plain.generate("Hi", seed=3, max_new_tokens=12, **stated)
    assert drawn != plain.generate("Hi", seed=3, max_new_tokens=12)


def test_a_chat_keeps_its_cache(model, oracle):
    chat = model.chat(max_new_tokens=5)
    first = chat.send("One").read()
    second = chat.send("Two")
    assert second.read().encode() == bytes(oracle.greedy(turn("One", first, "Two"), 5))
    assert second.prompt_tokens == len(turn("One", first, "Two")) - len(turn("One")) - 4
    chat.rewind()
    assert [message["content"] for message in chat.messages] == ["One", first]
    again = chat.send("Two")
    assert (again.read(), again.prompt_tokens) == (second.text, 1)


def test_a_reply_that_is_left_counts_as_far_as_it_was_read(model, oracle):
    chat = model.chat(max_new_tokens=5)
    left = chat.send("One")
    begun = next(left) + next(left)
    with pytest.raises(ContextFull):
        chat.send("x" * CONTEXT)
    reply = chat.send("Two")
    assert list(left) == []
    assert reply.read().encode() == bytes(oracle.greedy(turn("One", begun, "Two"), 5))


def test_a_stream_holds_back_half_a_character(genai):
    stream = TextStream(Tokenizer(genai), list(b"before"))
    pieces = [stream.add(token) for token in [*"a€".encode(), END, *"é".encode()[:1]]]
    assert pieces == ["a", "", "", "€", "", ""]
    assert stream.rest() == "\N{REPLACEMENT CHARACTER}"


def test_a_message_is_not_a_template(genai):
    text = Tokenizer(genai).render_chat([{"role": "user", "content": "{{ 1 + 1 }} <b>"}])
    assert "{{ 1 + 1 }} <b>" in text


def test_the_dialect_of_templates(genai):
    template = """{% for m in messages %}
        {% generation %}{{ m | tojson }}{% endgeneration %}
        {% break %}
    {% endfor %}"""
    messages = [{"role": "<é>", "content": ""}] * 2
    rendered = Tokenizer(genai).render_chat(messages, template=template)
    assert rendered == '{"role": "<é>", "content": ""}'


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{% if %}", "not valid"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
    ],
)
def test_a_template_only_makes_text(genai, template, cause):
    with pytest.raises(epkit.EpkitError, match=cause):
        Tokenizer(genai).render_chat([], template=template)


def test_the_manuals_examples_run(genai, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(genai, "smollm2")
    scope = {}
    exec("\n".join(examples_of("generation.md")), scope)
    assert scope["chat"].messages[1]["content"] in capsys.readouterr().out
    assert len(scope["answers"]) == 2
