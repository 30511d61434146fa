"""The layers in PyTorch, on the weights of OnnxLayers. 4-bit ones become floats."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.cuda_first_contact.onnx_layers import BLOCK


def _dequantized(codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    levels = (
        np.stack([codes & 15, codes >> 4], -1).reshape(*scales.shape, BLOCK).astype(np.int8) - 8
    )
    return (levels * scales[..., None]).reshape(len(codes), -1)


def channels_last(x: Tensor) -> Tensor:
    """The layout in which PyTorch convolves 16-bit images fastest."""
    is_image = x.ndim == 4 and x.dtype == torch.float16
    return x.contiguous(memory_format=torch.channels_last) if is_image else x


class TorchLayers:
    relu, gelu, add = map(staticmethod, (functional.relu, functional.gelu, torch.add))

    def __init__(self, weights: dict[str, np.ndarray], device: str) -> None:
        self._weights = {}
        for name, array in weights.items():
            if array.dtype == np.uint8:
                array = _dequantized(array, weights[f"{name}.scales"])
            self._weights[name] = channels_last(torch.from_numpy(array).to(device))

    def swiglu(self, gate: Tensor, x: Tensor) -> Tensor:
        return functional.silu(gate) * x

    def conv(
        self, name: str, x: Tensor, channels: int, filters: int, size: int, stride: int
    ) -> Tensor:
        return functional.conv2d(x, *self._with_bias(name), stride, size // 2)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_pixel(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))

    def linear(self, name: str, x: Tensor, rows: int, columns: int) -> Tensor:
        weight, bias = self._with_bias(name)
        return functional.linear(x, weight.T, bias)

    def embed(self, name: str, ids: Tensor, words: int, width: int) -> Tensor:
        return functional.embedding(ids, self._weights[name])

    quantized_embed = embed

    def layer_norm(self, name: str, x: Tensor, width: int) -> Tensor:
        return functional.layer_norm(x, (width,), *self._with_bias(name))

    def attention(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, heads: int, size: int
    ) -> Tensor:
        q, k, v = (x.unflatten(2, (heads, size)).transpose(1, 2) for x in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)

    def quantized(self, name: str, x: Tensor, depth: int, columns: int) -> Tensor:
        return functional.linear(x, self._weights[name])

    def rms_norm(
        self, name: str, x: Tensor, addend: Tensor | None, width: int
    ) -> tuple[Tensor, Tensor]:
        x = x if addend is None else x + addend
        return functional.rms_norm(x, (width,), self._weights[name], 1e-5), x

    def lengths(self, mask: Tensor) -> int:
        return mask.shape[1]

    def cached_attention(
        self,
        qkv: Tensor,
        past: tuple[Tensor, Tensor],
        total: int,
        heads: int,
        kv_heads: int,
        size: int,
    ) -> list[Tensor]:
        """For one new token, which sees all the others."""
        q, k, v = qkv.unflatten(2, (-1, size)).transpose(1, 2).split([heads, kv_heads, kv_heads], 1)
        k, v = torch.cat([past[0], self._rotated(k, total - 1)], 2), torch.cat([past[1], v], 2)
        q = self._rotated(q, total - 1)
        mixed = functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
        return [mixed.transpose(1, 2).flatten(2), k, v]

    def _rotated(self, x: Tensor, position: int) -> Tensor:
        (a, b), cos, sin = (
            x.chunk(2, -1),
            self._weights["cos"][position],
            self._weights["sin"][position],
        )
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def _with_bias(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[name], self._weights[f"{name}.bias"]
