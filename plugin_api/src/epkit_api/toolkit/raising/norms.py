"""LayerNorm and RMSNorm, as `epkit.Normalize(x, scale?, bias?; axes, epsilon, centre)`.

It subtracts the mean over `axes` if `centre` is set, and divides by the root of the mean square
plus epsilon. Scale and bias broadcast against x, and vary only along `axes`.
"""

from epkit_api.graph import Node, Value
from epkit_api.toolkit.patterns import Anything, Either, Match, Number, Op, Pattern, Rule
from epkit_api.toolkit.raising.raised import keeps_type, kept_axes, raised

_x, _scale, _bias, _epsilon = Anything(), Anything(), Anything(), Number()
_mean = Op("ReduceMean", _x)


class _Norm:
    def __init__(self, *, centre: bool) -> None:
        # Some exporters subtract the mean twice over, once for each use.
        top, inner = (Op("Sub", _x, _mean) if centre else _x for _ in range(2))
        square = Either(Op("Pow", inner, Number(2)), Op("Mul", inner, inner))
        self._centre, self._variance = centre, Op("ReduceMean", square)
        padded = Op("Add", self._variance, _epsilon)
        root = Op("Sqrt", padded)
        inverse = Either(
            Op("Reciprocal", root), Op("Div", Number(1), root), Op("Pow", padded, Number(-0.5))
        )
        plain = Either(Op("Div", top, root), Op("Mul", top, inverse))
        scaled = Op("Mul", plain, _scale)
        self.pattern: Pattern = Either(Op("Add", scaled, _bias), scaled, plain)

    def raise_match(self, match: Match) -> Node | None:
        x, scale, bias = match[_x], match.get(_scale), match.get(_bias)
        if not keeps_type(match, x):
            return None
        rank = len(x.shape or ())
        axes = kept_axes(match.node(self._variance))
        if not axes or (self._centre and kept_axes(match.node(_mean)) != axes):
            return None
        if not all(_varies_only_along(value, axes, rank) for value in (scale, bias) if value):
            return None
        epsilon = match.number(_epsilon)
        return raised(
            match, "Normalize", [x, scale, bias], axes=axes, epsilon=epsilon, centre=self._centre
        )


def _varies_only_along(value: Value, axes: tuple[int, ...], rank: int) -> bool:
    shape = value.shape
    return shape is not None and all(
        size == 1 or axis in axes for axis, size in enumerate(shape, rank - len(shape))
    )


RULES: list[Rule] = [
    (norm.pattern, norm.raise_match) for norm in (_Norm(centre=True), _Norm(centre=False))
]
