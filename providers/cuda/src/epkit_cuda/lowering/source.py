"""The text of kernels.

A kernel is a thin entry to a function in `kernels/`. Its parameter list and the arguments of its
launch come from one description, and the compiler checks that against the function. No text of a
model gets in: only this package's own words, and numbers.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from epkit_api.dims import Dim, Expr
from epkit_api.graph import DType
from epkit_api.lowering import View
from epkit_cuda.lowering.elements import C_TYPES, float_bits


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Typed:
    """An aggregate whose type the function's signature does not tell."""

    type: Code
    fields: "Argument"
    after: str = ""


@dataclass(frozen=True)
class Called:
    """What a function makes of its arguments."""

    function: Code
    arguments: "Sequence[Argument]"


Argument: TypeAlias = (
    "View | Dim | float | Code | Typed | Called | Mapping[str, Argument] | Sequence[Argument]"
    " | None"
)
"""A view is passed as its address. A bool is compiled in. A field that is None stays zero."""


class Kernel(NamedTuple):
    name: str
    header: str
    text: str

    @property
    def source(self) -> str:
        """All that the compiler needs."""
        return f'#include "{self.header}.cuh"\n\n{self.text}'


def instance(template: str, *parameters: DType | int | Code) -> Code:
    """`template<parameters>`."""
    spelt = [C_TYPES[p] if isinstance(p, np.dtype) else _literal(p) for p in parameters]
    return Code(f"{template}<{', '.join(spelt)}>")


def form(struct: str, **fields: int) -> Code:
    """A struct of constants, as a template's parameter. Give the fields in its order."""
    spelt = ", ".join(f".{name} = {_literal(value)}" for name, value in fields.items())
    return Code(f"{struct}{{{spelt}}}")


def fixed(size: Dim) -> Code | Dim:
    """A size that is compiled in, if it is a number."""
    return Code(_literal(size)) if isinstance(size, int) else size


def entry(
    header: str, function: Code, arguments: Sequence[Argument], limits: Sequence[int]
) -> tuple[Kernel, list[View | Dim]]:
    """A kernel that calls the function, and what to launch it with. `limits` are compiled in."""
    parameters = _Parameters()
    call = ",\n        ".join([parameters.spell(argument) for argument in arguments])
    rest = (
        f"({', '.join(parameters.declarations)}) {{\n    {function.text}(\n        {call});\n}}\n"
    )
    bounds = f"__launch_bounds__({', '.join(map(str, limits))}) " if limits else ""
    digest = hashlib.sha256((bounds + rest).encode()).hexdigest()[:12]
    name = f"{function.text.partition('<')[0]}_{digest}"
    text = f'extern "C" __global__ void {bounds}{name}{rest}'
    return Kernel(name, header, text), parameters.values


class _Parameters:
    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.values: list[View | Dim] = []

    def spell(self, argument: Argument) -> str:
        if isinstance(argument, bool | Code):
            return _literal(argument)
        if isinstance(argument, View):
            return self._add(f"{C_TYPES[argument.dtype]} *", argument)
        if isinstance(argument, float):
            return self._add("float ", float_bits(argument))
        if isinstance(argument, int | Expr):
            return self._add("Index ", argument)
        if isinstance(argument, Typed):
            return argument.type.text + self.spell(argument.fields) + argument.after
        if isinstance(argument, Called):
            return f"{argument.function.text}({', '.join(map(self.spell, argument.arguments))})"
        if isinstance(argument, Mapping):
            fields = [f".{k} = {self.spell(v)}" for k, v in argument.items() if v is not None]
            return f"{{{', '.join(fields)}}}"
        if isinstance(argument, list | tuple):
            return f"{{{', '.join([self.spell(item) for item in argument])}}}"
        raise TypeError(f"a kernel cannot take {argument!r}")

    def _add(self, c_type: str, value: View | Dim) -> str:
        name = f"p{len(self.values)}"
        self.declarations.append(c_type + name)
        self.values.append(value)
        return name


def _literal(item: int | Code) -> str:
    if isinstance(item, Code):
        return item.text
    return str(item).lower() if isinstance(item, bool) else f"{item:d}"
