"""Three networks, written over the layers of `onnx_layers`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class ResNet:
    """By default, ResNet-50 with its batch norms folded."""

    stages: tuple[int, ...] = (3, 4, 6, 3)
    width: int = 64
    side: int = 224

    def feeds(self, batch: int, dtype: np.dtype) -> Feeds:
        images = np.random.default_rng(batch).standard_normal((batch, 3, self.side, self.side))
        return {"images": images.astype(dtype)}

    def free_axes(self, name: str) -> dict[int, str]:
        return {0: "batch"}

    def __call__(self, layers: Any, inputs: dict[str, Any]) -> list[Any]:
        x = layers.conv("stem", inputs["images"], 3, self.width, 7, 2)
        x, channels = layers.max_pool(layers.relu(x)), self.width
        for stage, blocks in enumerate(self.stages):
            inner = self.width << stage
            for block in range(blocks):
                name, stride = f"{stage}.{block}", 2 if stage and not block else 1
                y = layers.relu(layers.conv(f"{name}.in", x, channels, inner, 1, 1))
                y = layers.relu(layers.conv(f"{name}.middle", y, inner, inner, 3, stride))
                y = layers.conv(f"{name}.out", y, inner, 4 * inner, 1, 1)
                if not block:
                    x = layers.conv(f"{name}.skip", x, channels, 4 * inner, 1, stride)
                x, channels = layers.relu(layers.add(x, y)), 4 * inner
        return [layers.linear("head", layers.mean_pixel(x), channels, 1000)]


@dataclass(frozen=True)
class Encoder:
    """By default, of BERT-base's size."""

    depth: int = 12
    width: int = 768
    heads: int = 12
    words: int = 30522
    length: int = 128

    def feeds(self, batch: int, dtype: np.dtype) -> Feeds:
        ids = np.random.default_rng(batch).integers(self.words, size=(batch, self.length))
        mask = np.zeros((batch, 1, 1, self.length), dtype)
        mask[1::2, ..., self.length // 2 + 1 :] = -10_000
        return {"ids": ids, "mask": mask}

    def free_axes(self, name: str) -> dict[int, str]:
        return {0: "batch", 1 if name == "ids" else 3: "length"}

    def __call__(self, layers: Any, inputs: dict[str, Any]) -> list[Any]:
        width = self.width
        x = layers.layer_norm(
            "norm", layers.embed("words", inputs["ids"], self.words, width), width
        )
        for i in range(self.depth):
            parts = [layers.linear(f"{i}.{part}", x, width, width) for part in "qkv"]
            y = layers.attention(*parts, inputs["mask"], self.heads, width // self.heads)
            y = layers.linear(f"{i}.out", y, width, width)
            x = layers.layer_norm(f"{i}.first", layers.add(y, x), width)
            y = layers.gelu(layers.linear(f"{i}.up", x, width, 4 * width))
            y = layers.linear(f"{i}.down", y, 4 * width, width)
            x = layers.layer_norm(f"{i}.second", layers.add(y, x), width)
        return [x]


@dataclass(frozen=True)
class Decoder:
    """One step with 4-bit weights. By default it has a billion of them, and takes one token."""

    depth: int = 16
    width: int = 2048
    heads: int = 32
    kv_heads: int = 8
    words: int = 32000
    past: int = 127
    length: int = 1

    def feeds(self, batch: int, dtype: np.dtype) -> Feeds:
        random, total = np.random.default_rng(batch), self.past + self.length
        cache = batch, self.kv_heads, self.past, self.width // self.heads
        return {
            "ids": random.integers(self.words, size=(batch, self.length)),
            "mask": np.ones((batch, total), np.int64),
            **{
                f"past.{i}.{part}": random.standard_normal(cache).astype(dtype)
                for i in range(self.depth)
                for part in ("key", "value")
            },
        }

    def free_axes(self, name: str) -> dict[int, str]:
        others = {"ids": {1: "length"}, "mask": {1: "total"}}.get(name, {2: "past"})
        return {0: "batch", **others}

    def __call__(self, layers: Any, inputs: dict[str, Any]) -> list[Any]:
        width, size, caches = self.width, self.width // self.heads, []
        lengths = layers.lengths(inputs["mask"])
        x, y = layers.quantized_embed("words", inputs["ids"], self.words, width), None
        for i in range(self.depth):
            y, x = layers.rms_norm(f"{i}.first", x, y, width)
            y = layers.quantized(f"{i}.qkv", y, width, width + 2 * self.kv_heads * size)
            past = inputs[f"past.{i}.key"], inputs[f"past.{i}.value"]
            y, *present = layers.cached_attention(y, past, lengths, self.heads, self.kv_heads, size)
            caches += present
            y, x = layers.rms_norm(
                f"{i}.second", x, layers.quantized(f"{i}.out", y, width, width), width
            )
            gate, up = (layers.quantized(f"{i}.{n}", y, width, 4 * width) for n in ("gate", "up"))
            y = layers.quantized(f"{i}.down", layers.swiglu(gate, up), 4 * width, width)
        y, _ = layers.rms_norm("last", x, y, width)
        return [layers.quantized("head", y, width, self.words), *caches]


Network = ResNet | Encoder | Decoder

SMALL: dict[str, Network] = {
    "cnn": ResNet(stages=(1, 1), width=8, side=18),
    "encoder": Encoder(depth=2, width=48, heads=2, words=50, length=37),
    "decoder": Decoder(depth=2, width=64, heads=4, kv_heads=2, words=50, past=6),
}
