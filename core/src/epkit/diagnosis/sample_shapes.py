"""Likely shapes for inputs whose sizes a model leaves free."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from epkit.session.interface import NodeArg
from epkit_api import InvalidArgument, Value
from epkit_api.contract.options import suggestion

Shapes = Mapping[str, tuple[int, ...]]

_IMAGE_SIDES = (224, 256, 512)  # multiples of the strides that networks have
_LENGTHS = (16, 512, 16000)  # a short text, a frame of sound, a second of it
_HEAD_SIZES = (64, 128, 32, 80, 96, 256, 48, 16, 8)


def likely_shapes(inputs: Sequence[Value], given: Shapes) -> Iterator[Shapes]:
    """A shape for each input, in several versions, of which the first is the likeliest."""
    declared = {value.name: NodeArg.of(value).shape for value in inputs}
    named: dict[str, int] = {}
    for name, shape in given.items():
        if name not in declared:
            raise InvalidArgument(f"the model has no input '{name}'. {suggestion(name, declared)}")
        pairs = zip(declared[name], shape, strict=False)
        named.update({dim: size for dim, size in pairs if isinstance(dim, str)})
    seen = []
    for (length, side), head in itertools.product(
        zip(_LENGTHS, _IMAGE_SIDES, strict=True), _HEAD_SIZES
    ):
        shapes = _Guess(inputs, dict(named), length, side, head).shapes(given)
        if shapes not in seen:
            seen.append(shapes)
            yield shapes


def is_past(name: str) -> bool:
    return "past" in name.lower() and "encoder" not in name.lower()


class _Guess:
    def __init__(
        self, inputs: Sequence[Value], named: dict[str, int], length: int, side: int, head: int
    ) -> None:
        self._inputs, self._named = inputs, named
        self._length, self._side, self._head = length, side, head

    def shapes(self, given: Shapes) -> Shapes:
        shapes = dict(given)
        # A decoder's mask covers its past and its new tokens, so their sizes come first.
        for value in sorted(self._inputs, key=lambda value: "mask" in value.name.lower()):
            if value.name not in shapes:
                dims = NodeArg.of(value).shape
                shapes[value.name] = tuple(
                    dim if isinstance(dim, int) else self._size(value, axis, dim, shapes)
                    for axis, dim in enumerate(dims)
                )
        return shapes

    def _size(self, value: Value, axis: int, name: str | None, known: Shapes) -> int:
        if name in self._named:
            return self._named[name]
        size = self._usual(value, axis, (name or "").lower(), known)
        if name:
            self._named[name] = size
        return size

    def _usual(self, value: Value, axis: int, name: str, known: Shapes) -> int:
        dims, label = NodeArg.of(value).shape, value.name.lower()
        rank = len(dims)
        if "batch" in name:
            return 1
        if "mask" in label and axis == rank - 1 and (total := self._total_length(known)):
            return total
        if "past" in label and rank > 2 and axis >= rank - 2:
            if axis == rank - 1 and "seq" not in name:
                return self._head
            return 0 if is_past(label) else self._length
        if "seq" in name or "len" in name:
            return self._length
        # Recurrent state is laid out as [layers, batch, width].
        if (axis == 0 and rank > 1) or ("state" in label and "hidden" not in label and axis == 1):
            return 1
        if rank == 4:
            has_channels = dims[1] in (1, 3, 4) or dims[3] in (1, 3, 4)
            return 3 if axis == 1 and not has_channels else self._side
        return self._length

    def _total_length(self, known: Shapes) -> int | None:
        pasts = [shape[-2] for name, shape in known.items() if is_past(name) and len(shape) > 2]
        news = [
            shape[1]
            for name, shape in known.items()
            if len(shape) > 1 and "past" not in name.lower()
        ]
        return pasts[0] + news[0] if pasts and news else None
