"""Mixtures of experts of every form."""

from dataclasses import dataclass, field

import numpy as np

from epkit_api.lowering import BFLOAT, FLOAT, HALF
from epkit_api.ops import MICROSOFT
from tests.support.models import floats, make_model, node

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}


@dataclass(frozen=True)
class Mixture:
    dtype: np.dtype
    attributes: dict = field(default_factory=dict)
    experts: int = 3
    chosen: int = 2
    hidden: int = 96
    inner: int = 160
    bits: int = 0
    block: int = 0
    scales: np.dtype | None = None
    """Their type, if it is not that of the input."""
    has: str = ""
    """Any of: biases, zeros, third, shares."""

    def model(self, tokens="tokens", *after):
        """`after` are nodes that read y, of which the last gives the output."""
        fused = 2 if self.attributes.get("swiglu_fusion") else 1
        shapes = [(fused * self.inner, self.hidden), (self.hidden, self.inner)]
        shapes += [(self.inner, self.hidden)] * ("third" in self.has)
        weights = {}
        for index, shape in enumerate(shapes):
            weights |= {f"{name}{index}": x for name, x in self._layer(index, *shape).items()}
        names = [f"{name}{i}" for i in range(3) for name in ("wsb" if self.bits else "wb")]
        names += ["z0", "z1", "z2", "shares"] * bool(self.bits)
        inputs = {"x": (self.dtype, [1, tokens, self.hidden])}
        inputs |= {name: (self.dtype, [tokens, self.experts]) for name in self._by_expert}
        given = " ".join(name if name in weights | inputs else "-" for name in names)
        attributes = {"k": self.chosen, **self.attributes}
        if self.bits:
            attributes |= {"expert_weight_bits": self.bits, "block_size": self.block or None}
        op_type = "QMoE" if self.bits else "MoE"
        nodes = [node(op_type, f"x logits {given}", "y", domain=MICROSOFT, **attributes), *after]
        return make_model(nodes, inputs, nodes[-1].output[0], weights).SerializeToString()

    def feeds(self, tokens):
        arrays = {
            name: floats(tokens, self.experts, seed=len(name) + i)
            for i, name in enumerate(self._by_expert)
        }
        arrays["x"] = floats(1, tokens, self.hidden)
        if "shares" in arrays:
            arrays["shares"] = abs(arrays["shares"])
        return {name: array.astype(self.dtype) for name, array in arrays.items()}

    def for_each_tiling(self):
        counts = (0, 1, 3, 60) if self.dtype == FLOAT else (0, 1, 12, 30, 200)
        return [self.feeds(count) for count in counts]

    @property
    def _by_expert(self):
        return ["logits", "shares"][: 1 + ("shares" in self.has)]

    def _layer(self, index, rows, width):
        random, shape = np.random.default_rng(index), (self.experts, rows)
        layer = {"b": floats(*shape, seed=index).astype(self.dtype)} if "biases" in self.has else {}
        if not self.bits:
            return layer | {
                "w": (floats(*shape, width, seed=index) / width**0.5).astype(self.dtype)
            }
        blocks = (*shape, width // self.block) if self.block else shape
        scales = random.uniform(1, 3, blocks) / 2**self.bits / width**0.5
        layer["s"] = scales.astype(self.scales or self.dtype)
        layer["w"] = random.integers(256, size=(*shape, width * self.bits // 8), dtype=np.uint8)
        if "zeros" in self.has:
            packed = (*blocks[:-1], -(-blocks[-1] * self.bits // 8))
            layer["z"] = random.integers(256, size=packed, dtype=np.uint8)
        return layer


HALVES = {**SWIGLU, "swiglu_fusion": 2}
EXPERT_FORMS = {
    "float32": Mixture(FLOAT, {"activation_type": "gelu"}, hidden=40, inner=136, has="biases"),
    "float16": Mixture(HALF, {"activation_type": "silu"}, hidden=40, inner=136, has="third biases"),
    "bfloat16": Mixture(BFLOAT, HALVES, hidden=72, inner=24),
    "4 bits in blocks": Mixture(HALF, CLAMPED, bits=4, block=32, has="biases zeros"),
    "4 bits by row": Mixture(BFLOAT, {"activation_type": "relu"}, bits=4, has="zeros shares"),
    "8 bits in blocks": Mixture(HALF, HALVES, inner=48, bits=8, block=16, has="zeros"),
    "8 bits by row": Mixture(BFLOAT, {**SWIGLU, "activation_type": "geglu"}, inner=32, bits=8),
    "2 bits": Mixture(HALF, {"activation_type": "identity"}, inner=32, bits=2, has="zeros"),
    "wide scales": Mixture(HALF, SWIGLU, inner=48, bits=4, block=16, scales=FLOAT),
    "4 bits in float32": Mixture(
        FLOAT, {**CLAMPED, "swiglu_fusion": 0}, bits=4, block=32, has="third zeros"
    ),
}


def full_sizes():
    """Models whose kernels need the most registers."""
    sizes = {"experts": 2, "hidden": 2880, "inner": 288, "has": "biases zeros"}
    forms = (
        Mixture(HALF, CLAMPED, bits=4, block=32, **sizes),
        Mixture(FLOAT, SWIGLU, **sizes),
    )
    return [form.model() for form in forms]
