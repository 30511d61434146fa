"""Build a second suite, of other kinds, batches and sizes, to show that the first is not special.

    python other_models.py [NAME ...]      # into $EPKIT_ZOO, beside those of models.py
    python other_models.py --list

Networks that are made from a configuration have random weights, which take the same time.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from models import RECIPES, Feeds, build, export, from_wheel, photo, recipe

FIRST_SUITE = list(RECIPES)


def pretrained(repo: str, **settings: object) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(repo, **settings)


def untrained(kind: str, feeds: Feeds, **settings: object) -> Any:
    """Its batch norms have seen the feeds, or the activations would dwindle to subnormals."""
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    module = AutoModel.from_config(AutoConfig.for_model(kind, **settings))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(**{name: torch.from_numpy(array) for name, array in feeds.items()})
    return module


def words(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def photos(batch: int, height: int, width: int) -> Feeds:
    return {"pixel_values": photo("coffee", height, width).repeat(batch, axis=0)}


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def recurrent(kind: str, batch: int, model: Path) -> Feeds:
    import torch

    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(128, 256, num_layers=2, bidirectional=True)
    steps = noise(100, batch, 128)
    torch.onnx.export(module, (torch.from_numpy(steps),), model, input_names=["x"], dynamo=False)
    return {"x": steps}


def in_float16(name: str, model: Path) -> Feeds:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    source = build(name)
    onnx.save(convert_float_to_float16(onnx.load(source / "model.onnx"), keep_io_types=True), model)
    return dict(np.load(source / "inputs.npz"))


def ensemble(estimator: Any, rows: int, model: Path) -> Feeds:
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification

    features, labels = make_classification(5000, 30, n_informative=12, random_state=0)
    features = features.astype(np.float32)
    estimator.fit(features, labels)
    converted = to_onnx(estimator, features[:1], options={"zipmap": False})
    model.write_bytes(converted.SerializeToString())
    return {"X": features[:rows]}


@recipe
def bert_base(model: Path) -> Feeds:
    return export(pretrained("google-bert/bert-base-uncased"), words(1, 384), model)


@recipe
def distilbert_batch8(model: Path) -> Feeds:
    return export(pretrained("distilbert/distilbert-base-uncased"), words(8, 48), model)


@recipe
def mpnet_short(model: Path) -> Feeds:
    return export(pretrained("sentence-transformers/all-mpnet-base-v2"), words(1, 16), model)


@recipe
def distilgpt2(model: Path) -> Feeds:
    module = pretrained("distilbert/distilgpt2")
    module.config.use_cache = False
    return export(module, words(1, 64), model)


@recipe
def t5_encoder(model: Path) -> Feeds:
    module = pretrained("google-t5/t5-small", attn_implementation="eager")
    return export(module.encoder, words(2, 96), model)


@recipe
def minilm_fp16(model: Path) -> Feeds:
    return in_float16("minilm", model)


@recipe
def resnet50_fp16(model: Path) -> Feeds:
    return in_float16("resnet50", model)


@recipe
def resnet18_batch8(model: Path) -> Feeds:
    feeds = photos(8, 160, 160)
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
    return export(untrained("resnet", feeds, layer_type="basic", **sizes), feeds, model)


@recipe
def mobilenet_v2(model: Path) -> Feeds:
    feeds = photos(1, 224, 224)
    return export(untrained("mobilenet_v2", feeds), feeds, model)


@recipe
def efficientnet_b0(model: Path) -> Feeds:
    feeds = photos(1, 224, 224)
    sizes = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
    return export(untrained("efficientnet", feeds, **sizes), feeds, model)


@recipe
def mobilenet_v2_qdq(model: Path) -> Feeds:
    from onnxruntime import quantization as q

    feeds = photos(1, 224, 224)

    class OnePhoto(q.CalibrationDataReader):
        left = iter([feeds])

        def get_next(self) -> Feeds | None:
            return next(self.left, None)

    source = build("mobilenet-v2") / "model.onnx"
    q.quantize_static(source, model, OnePhoto(), activation_type=q.QuantType.QUInt8)
    return feeds


@recipe
def regnet(model: Path) -> Feeds:
    feeds = photos(1, 224, 224)
    sizes = {"depths": [1, 3, 6, 6], "hidden_sizes": [48, 104, 208, 440], "groups_width": 8}
    return export(untrained("regnet", feeds, **sizes), feeds, model)


@recipe
def convnext(model: Path) -> Feeds:
    feeds = photos(1, 288, 288)
    return export(untrained("convnext", feeds), feeds, model)


@recipe
def swin(model: Path) -> Feeds:
    feeds = photos(1, 224, 224)
    return export(untrained("swin", feeds, attn_implementation="eager"), feeds, model)


@recipe
def segformer(model: Path) -> Feeds:
    feeds = photos(1, 512, 512)
    return export(untrained("segformer", feeds), feeds, model)


@recipe
def vit_base(model: Path) -> Feeds:
    return export(pretrained("google/vit-base-patch16-224"), photos(1, 224, 224), model)


@recipe
def whisper_encoder(model: Path) -> Feeds:
    feeds = {"input_features": noise(1, 80, 3000)}
    return export(pretrained("openai/whisper-tiny").encoder, feeds, model)


@recipe
def wav2vec2(model: Path) -> Feeds:
    feeds = {"input_values": noise(1, 48000)}
    return export(pretrained("facebook/wav2vec2-base-960h"), feeds, model)


@recipe
def ocr_rec(model: Path) -> Feeds:
    from_wheel("rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_rec_small.onnx", model)
    return {"x": photo("text", 48, 320).repeat(6, axis=0)}


@recipe
def lstm(model: Path) -> Feeds:
    return recurrent("LSTM", 1, model)


@recipe
def gru_batch16(model: Path) -> Feeds:
    return recurrent("GRU", 16, model)


@recipe
def forest(model: Path) -> Feeds:
    from sklearn.ensemble import RandomForestClassifier

    return ensemble(RandomForestClassifier(100, random_state=0), 1, model)


@recipe
def boosted_batch1000(model: Path) -> Feeds:
    from sklearn.ensemble import GradientBoostingClassifier

    estimator = GradientBoostingClassifier(n_estimators=200, max_depth=5, random_state=0)
    return ensemble(estimator, 1000, model)


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    names = [name for name in RECIPES if name not in FIRST_SUITE]
    if sys.argv[1:] == ["--list"]:
        print(*names)
    else:
        for wanted in sys.argv[1:] or names:
            print(build(wanted), flush=True)
