"""The inputs that one plan accepts, and the sizes that they give its symbols."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from epkit_api.dims import Dim, Expr, Shape, Symbol, as_symbol, bounds, evaluate, symbol, symbols_of
from epkit_api.errors import InvalidArgument
from epkit_api.graph import TensorType, Value
from epkit_api.storing import storable
from epkit_api.toolkit.columns import column, dtype_of, picked, where


def is_tensor(item: object) -> bool:
    """Whether a run-time value is a tensor, on the host or on a device."""
    return hasattr(item, "shape")


def unrelated(value: Value) -> Value:
    """The input with a symbol of its own for each size, for a plan that checks none of them.

    Sizes of one name need not be equal.
    """
    if value.shape is None:
        return value
    names = [bare.name if (bare := as_symbol(dim)) else "" for dim in value.shape]
    pairs = zip(value.shape, names, strict=True)
    shape = tuple(dim if isinstance(dim, int) else symbol(name) for dim, name in pairs)
    return Value(value.name, TensorType(value.dtype, shape))


@storable
class Signature:
    """Typed inputs in which every symbol can be read off the arrays.

    It follows `declared`, except where that is silent or an `example` contradicts it. If `fixed`,
    it has the example's sizes and no symbols.
    """

    def __init__(
        self,
        declared: Sequence[Value],
        example: Sequence[Any] | None = None,
        *,
        fixed: bool = False,
    ) -> None:
        self._fixed = fixed
        items: Sequence[Any] = [None] * len(declared) if example is None else example
        self._seen: dict[Symbol, int | None] = {}
        self._stand_ins: dict[tuple[Dim, int | None], Expr] = {}
        pairs = list(zip(declared, items, strict=True))
        for value, item in pairs:
            self._note(value.shape or (), _shape_of(value, item))
        from_shapes = frozenset(self._seen)
        self.read_contents = [
            index
            for index, value in enumerate(declared)
            if any(
                isinstance(d, Expr) and not d.symbols <= from_shapes for d in value.contents or ()
            )
        ]
        """The inputs whose elements, and not only their shapes, bind symbols."""
        elements = {
            index: list(map(int, item.ravel().tolist()))
            for index, (value, item) in enumerate(pairs)
            if value.contents is not None and is_tensor(item)
        }
        for index in self.read_contents:
            self._note(declared[index].contents or (), elements.get(index))
        self.inputs = tuple(
            self._input(value, item, elements.get(index))
            for index, (value, item) in enumerate(pairs)
        )
        self.keeps_declared = all(map(_keeps_sizes, declared, self.inputs))
        """Whether all that it accepts has the declared ranks and fixed sizes."""
        self.symbols = frozenset[Symbol]().union(*[value.symbols for value in self.inputs])
        # A decoder has new shapes at every token, and its many caches all repeat a few dimensions.
        self._shaped = where(value.shape is not None for value in self.inputs)
        shaped, firsts = picked(self.inputs, self._shaped), dict[Shape, int]()
        self._twins = [firsts.setdefault(v.shape or (), at) for at, v in enumerate(shaped)]
        self._firsts, self._ranks = list(firsts.values()), list(map(len, firsts))
        dims = list(chain.from_iterable(firsts))
        dims += [dim for index in self.read_contents for dim in self.inputs[index].contents or ()]
        places = {bare: place for place, dim in enumerate(dims) if (bare := as_symbol(dim))}
        self._bare, self._places = list(places), list(places.values())
        self._limit = min((bare.high for bare in places), default=0)
        self._numbers = list({dim for dim in dims if isinstance(dim, int)})
        self._formulas = list({d: 0 for d in dims if isinstance(d, Expr) and not as_symbol(d)})
        order = {dim: at for at, dim in enumerate([*places, *self._numbers, *self._formulas])}
        self._indices = [order[as_symbol(dim) or dim] for dim in dims]
        self._untyped = where(value.type is None for value in self.inputs)
        self._dtypes = [value.dtype for value in shaped]

    def bind(self, items: Sequence[Any]) -> dict[Symbol, int] | None:
        """The value of every symbol, or None if the signature does not fit these inputs."""
        tensors = picked(items, self._shaped)
        shapes = column(tensors, "shape")
        if None in shapes or any(map(is_tensor, picked(items, self._untyped))):
            return None
        return self._sizes(items, shapes) if list(map(dtype_of, tensors)) == self._dtypes else None

    def bind_typed(
        self, items: Sequence[Any], shapes: Sequence[tuple[int, ...]]
    ) -> dict[Symbol, int] | None:
        """The same, for tensors that are known to have the right dtypes, and these `shapes`."""
        return (
            self._sizes(items, [*shapes]) if len(shapes) == len(self._shaped) else self.bind(items)
        )

    def _sizes(self, items: Sequence[Any], shapes: list[Any]) -> dict[Symbol, int] | None:
        if len(self._firsts) < len(shapes):
            if picked(shapes, self._twins) != shapes:
                return None
            shapes = picked(shapes, self._firsts)
        if list(map(len, shapes)) != self._ranks:
            return None
        actual: list[int] = list(chain.from_iterable(shapes))
        for index in self.read_contents:
            actual += map(int, items[index].ravel().tolist())
        values = picked(actual, self._places)
        sizes = dict(zip(self._bare, values, strict=False))
        for bare, size in sizes.items() if values and max(values) > self._limit else ():
            if size > bare.high:  # an array with no elements can be this long
                raise InvalidArgument(f"the size {size} is too large: the limit is {bare.high}")
        values += self._numbers
        for formula in self._formulas:
            values.append(evaluate(formula, sizes))
        return sizes if picked(values, self._indices) == actual else None

    def _note(self, dims: Sequence[Dim], actual: Sequence[int] | None) -> None:
        for index, dim in enumerate(dims):
            if bare := as_symbol(dim):
                self._seen.setdefault(bare, None if actual is None else actual[index])

    def _input(self, value: Value, item: Any, elements: Sequence[int] | None) -> Value:
        actual = _shape_of(value, item)
        if is_tensor(item) and actual is None:
            shape = tuple(size if self._fixed else symbol() for size in item.shape)
            return Value(value.name, TensorType(item.dtype, shape))
        if value.shape is None:
            return Value(value.name, None if isinstance(value.type, TensorType) else value.type)
        dtype = item.dtype if is_tensor(item) else value.dtype
        contents = value.contents and self._dims(value.contents, elements)
        return Value(value.name, TensorType(dtype, self._dims(value.shape, actual)), None, contents)

    def _dims(self, dims: Sequence[Dim], actual: Sequence[int] | None) -> tuple[Dim, ...]:
        return tuple(
            self._dim(d, None if actual is None else actual[i]) for i, d in enumerate(dims)
        )

    def _dim(self, dim: Dim, actual: int | None) -> Dim:
        if self._fixed and actual is not None:
            return actual
        symbols = symbols_of([dim])
        if symbols <= self._seen.keys():
            sizes = {s: size for s in symbols if (size := self._seen[s]) is not None}
            if actual is None or (len(sizes) == len(symbols) and evaluate(dim, sizes) == actual):
                return dim
        if (dim, actual) not in self._stand_ins:
            self._stand_ins[dim, actual] = symbol(signed=bounds(dim)[0] < 0)
        return self._stand_ins[dim, actual]


def _keeps_sizes(declared: Value, value: Value) -> bool:
    if declared.shape is None or declared.shape == value.shape:
        return True
    if value.shape is None or len(declared.shape) != len(value.shape):
        return False
    pairs = zip(declared.shape, value.shape, strict=True)
    return all(own == dim for dim, own in pairs if isinstance(dim, int))


def _shape_of(value: Value, item: Any) -> tuple[int, ...] | None:
    """The example's shape, if it has the declared rank."""
    matches = is_tensor(item) and value.shape is not None and len(item.shape) == len(value.shape)
    return tuple(item.shape) if matches else None
