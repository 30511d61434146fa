"""The architectures of transformers, with random weights, and their inputs."""

from collections.abc import Callable

import torch
import transformers as t

Tensors = dict[str, torch.Tensor]

_LLAMA = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 4,
    "num_key_value_heads": 8,
    "use_cache": False,
}
_WHISPER = {
    "d_model": 768,
    "encoder_layers": 12,
    "encoder_attention_heads": 12,
    "encoder_ffn_dim": 3072,
    "decoder_layers": 0,
}


class FirstOutput(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.inner, self.names = inner, names

    def forward(self, values: list[torch.Tensor]) -> torch.Tensor:
        return self.inner(**dict(zip(self.names, values, strict=True)))[0]


def _resnet50() -> torch.nn.Module:
    """With real statistics and weak branches, or rounding errors would grow with depth."""
    module = t.ResNetModel(t.ResNetConfig())
    for path, norm in module.named_modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.weight.data *= 0.1 if path.endswith("layer.2.normalization") else 1
    module.train()(torch.randn(4, 3, 224, 224))
    return module


def _images(batch: int) -> Tensors:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def _text(batch: int, length: int = 128) -> Tensors:
    ids = torch.randint(100, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


_ARCHITECTURES: dict[str, tuple[Callable[[], torch.nn.Module], Callable[[int], Tensors]]] = {
    "resnet50": (_resnet50, _images),
    "convnext": (lambda: t.ConvNextModel(t.ConvNextConfig(layer_scale_init_value=0.5)), _images),
    "vit": (lambda: t.ViTModel(t.ViTConfig()), _images),
    "bert": (lambda: t.BertModel(t.BertConfig()), _text),
    "whisper": (
        lambda: t.WhisperModel(t.WhisperConfig(**_WHISPER)).encoder,
        lambda batch: {"input_features": torch.randn(batch, 80, 3000)},
    ),
    "llama": (lambda: t.LlamaModel(t.LlamaConfig(**_LLAMA)), lambda batch: _text(batch, 1024)),
}


def network(name: str, batch: int) -> tuple[torch.nn.Module, Tensors]:
    torch.manual_seed(0)
    make, inputs = _ARCHITECTURES[name]
    feeds = inputs(batch)
    return FirstOutput(make(), list(feeds)).eval().requires_grad_(False), feeds
