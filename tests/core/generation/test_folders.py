"""A folder as people save it gives the same text as a clean one, or an error that says why not."""

import json
import sys

import onnx
import pytest

import epkit
from epkit.generation import LanguageModel


def answer(path):
    return LanguageModel(path).generate("Hello", max_new_tokens=6)


def edit(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def with_byte_order_marks(folder):
    for file in [*folder.glob("*.json"), *folder.glob("*.jinja")]:
        file.write_text(file.read_text(), "utf-8-sig")


def with_the_template_in_the_settings(folder):
    file = folder / "chat_template.jinja"
    listed = [{"name": "default", "template": file.read_text()}]
    edit(folder / "tokenizer_config.json", chat_template=listed, bos_token={"content": "<s>"})
    file.unlink()


def with_a_truncating_tokenizer(folder):
    truncation = {"max_length": 4, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    edit(folder / "tokenizer.json", truncation=truncation)


def with_the_model_below(folder):
    (folder / "onnx").mkdir()
    (folder / "model.onnx").rename(folder / "onnx/model_q4.onnx")
    (folder / "onnx/._model_q4.onnx").touch()


def with_one_model_named(folder):
    with_the_model_below(folder)
    (folder / "onnx/model_fp16.onnx").touch()
    return folder / "onnx/model_q4.onnx"


def with_no_cache(folder):
    model = onnx.load(folder / "model.onnx")
    del model.graph.input[3:], model.graph.output[1:]
    for node in model.graph.node:
        if node.input[0].startswith("past"):
            del node.input[0]
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize(
    "change",
    [
        with_byte_order_marks,
        with_the_template_in_the_settings,
        with_a_truncating_tokenizer,
        with_the_model_below,
        with_one_model_named,
        with_no_cache,
    ],
)
def test_the_same_answer(optimum, copy_of, change):
    folder = copy_of(optimum)
    assert answer(change(folder) or folder) == answer(optimum)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tokenizer.json", None, "no file.*tokenizer.json"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("tokenizer.json", "{}", "is not a tokenizer"),
        ("model.onnx", None, "model.onnx"),
        ("genai_config.json", None, "no genai_config.json and no config.json"),
        ("genai_config.json", '{"model": ', "is not JSON"),
        (
            "genai_config.json",
            '{"model": {"context_length": "8k"}}',
            "context_length.* must be int",
        ),
        ("genai_config.json", '{"model": {"vision": {}}}', "'vision'"),
        ("genai_config.json", '{"model": {"decoder": {"filename": "../m.onnx"}}}', "outside"),
        (
            "genai_config.json",
            '{"model": {"decoder": {"inputs": {"attention_mask": "mask"}}}}',
            "cannot feed the input 'attention_mask'",
        ),
    ],
)
def test_the_cause_is_named(genai, copy_of, name, text, cause):
    file = copy_of(genai) / name
    file.write_text(text) if text else file.unlink()
    with pytest.raises(epkit.EpkitError, match=cause):
        LanguageModel(file.parent)


def test_the_choices_are_listed(genai, copy_of, tmp_path):
    copy_of(genai)
    with pytest.raises(epkit.InvalidModel, match="have one: a copy"):
        LanguageModel(tmp_path)
    for name in ("a.onnx", "b.onnx", "config.json"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(epkit.InvalidModel, match=r"a\.onnx, b\.onnx"):
        LanguageModel(tmp_path)


def test_a_model_with_no_template_continues_text(genai, copy_of):
    folder = copy_of(genai)
    (folder / "chat_template.jinja").unlink()
    assert answer(folder) == LanguageModel(genai).generate("Hello", raw=True, max_new_tokens=6)
    with pytest.raises(epkit.InvalidModel, match="no chat template"):
        LanguageModel(folder).chat()


def test_the_missing_extra_is_named(genai, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(epkit.Unsupported, match=r"epkit\[generate\]"):
        LanguageModel(genai)
