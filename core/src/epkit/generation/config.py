"""What a folder says of its decoder, whether onnxruntime-genai's builder or Optimum wrote it."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from epkit.generation.files import Fields
from epkit_api.errors import InvalidModel, MissingModel, Unsupported
from epkit_api.records import record
from epkit_api.toolkit.files import stays_inside

GENAI_CONFIG = "genai_config.json"
_TRANSFORMERS_CONFIG = "config.json"
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_OTHER_MODELS = ("embedding", "encoder", "speech", "vision")


@record
class Names:
    """Of the graph's inputs and outputs."""

    tokens: str
    mask: str
    positions: str
    logits: str
    caches: Mapping[str, str]
    """The present for each past, with `%d` for the layer."""


@record
class Config:
    folder: Path
    model_file: Path
    names: Names
    context_length: int
    vocabulary_size: int
    cache_shape: tuple[int, int]
    """The heads and their size, for a graph that leaves them open. 0 is unknown."""
    begin_token: int | None
    stop_tokens: tuple[int, ...]
    pad_token: int
    sampling: Fields
    """Both formats call these `do_sample`, `temperature`, `top_k` and so on."""


def read_config(path: str | os.PathLike[str]) -> Config:
    """`path` is the folder, or one of its models."""
    given = Path(path).expanduser().absolute()
    if not given.exists():
        raise MissingModel(f"there is no folder '{given}'")
    file = given if given.is_file() else None
    nearest = given.parent if file else given
    for folder in [nearest, nearest.parent] if nearest.name == "onnx" else [nearest]:
        if (folder / GENAI_CONFIG).exists():
            return from_genai(folder, Fields.read(folder / GENAI_CONFIG), file)
        if (folder / _TRANSFORMERS_CONFIG).exists():
            return _from_transformers(folder, file)
    below = sorted(
        {
            str(found.parent.relative_to(nearest))
            for depth in ("*", "*/*")
            for found in nearest.glob(f"{depth}/{GENAI_CONFIG}")
        }
    )
    hint = f". These folders in it have one: {', '.join(below)}" if below else ""
    raise MissingModel(f"'{nearest}' has no {GENAI_CONFIG} and no {_TRANSFORMERS_CONFIG}{hint}")


def from_genai(folder: Path, fields: Fields, file: Path | None = None) -> Config:
    model = fields.section("model")
    decoder = model.section("decoder")
    others = [key for key in _OTHER_MODELS if key in model.items]
    if others or decoder.items.get("pipeline"):
        raise Unsupported(
            f"{fields.origin} has the section '{(others or ['pipeline'])[0]}'. "
            "epkit generates with one decoder of text alone"
        )
    name = decoder.get("filename", "model.onnx")
    if not stays_inside(name):
        raise InvalidModel(f"{fields.origin} names the model '{name}', outside its folder")
    return _config(folder, file or folder / name, model, fields.section("search"))


def _from_transformers(folder: Path, file: Path | None) -> Config:
    model = Fields.read(folder / _TRANSFORMERS_CONFIG)
    if model.get("is_encoder_decoder", False):
        raise Unsupported(f"'{folder}' has an encoder. epkit generates with a decoder alone")
    generation = Fields.read(folder / "generation_config.json", optional=True)
    model = model.section("text_config").overlaid(model).overlaid(generation)
    return _config(folder, file or _only_model(folder), model, generation)


def _only_model(folder: Path) -> Path:
    # macOS leaves a `._` file beside each one on a foreign disk.
    found = [*sorted(folder.glob("[!.]*.onnx")), *sorted(folder.glob("onnx/[!.]*.onnx"))]
    if not found:
        raise MissingModel(f"'{folder}' has no .onnx file. Export the model first")
    chosen = [path for path in found if path.name == "model.onnx" or len(found) == 1]
    if not chosen:
        names = ", ".join(str(path.relative_to(folder)) for path in found)
        raise InvalidModel(f"'{folder}' has several models. Give the path of one: {names}")
    return chosen[0]


def _config(folder: Path, file: Path, model: Fields, sampling: Fields) -> Config:
    decoder, stop_tokens = model.section("decoder"), model.tokens("eos_token_id")
    lengths = (model.get(key, 0) for key in ("context_length", *_CONTEXT_KEYS))
    return Config(
        folder=folder,
        model_file=file,
        names=_names(decoder.section("inputs"), decoder.section("outputs")),
        context_length=next(filter(None, lengths), sys.maxsize),
        vocabulary_size=model.get("vocab_size", sys.maxsize),
        cache_shape=(decoder.get("num_key_value_heads", 0), decoder.get("head_size", 0)),
        begin_token=next(iter(model.tokens("bos_token_id")), None),
        stop_tokens=stop_tokens,
        pad_token=(*model.tokens("pad_token_id"), *stop_tokens, 0)[0],
        sampling=sampling,
    )


def _names(inputs: Fields, outputs: Fields) -> Names:
    return Names(
        tokens=inputs.get("input_ids", "input_ids"),
        mask=inputs.get("attention_mask", "attention_mask"),
        positions=inputs.get("position_ids", "position_ids"),
        logits=outputs.get("logits", "logits"),
        caches={
            inputs.get(f"past_{part}_names", f"past_key_values.%d.{part}"): outputs.get(
                f"present_{part}_names", f"present.%d.{part}"
            )
            for part in ("key", "value")
        },
    )
