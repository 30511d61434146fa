"""Operators that read, write or select elements at positions that are data."""

from epkit_api.dims import Dim, Shape, at_least, product, static, symbol
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import expect_choice
from epkit_api.ops.checks.operands import size_operand
from epkit_api.ops.definition import Inferred, Trait, define
from epkit_api.ops.site import NotKnown, Site


@define("Gather", work=work.picking, traits=Trait.MOVING)
def gather(site: Site) -> Shape:
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape))
    # Indices that follow from shapes are checked here, so that lowering may make a view of them.
    indices = site.value(1).contents or ()
    numbers = static(indices)
    for index in (min(numbers), max(numbers)) if numbers else indices:
        message = "index {} is out of range for axis {} of size {}"
        site.require(at_least(shape[axis] - 1, index), message, index, axis, shape[axis])
        site.require(at_least(index, -shape[axis]), message, index, axis, shape[axis])
    return shape[:axis] + site.shape(1) + shape[axis + 1 :]


@define("GatherElements", work=work.picking, traits=Trait.MOVING)
def gather_elements(site: Site) -> Shape:
    return _element_indices(site)


@define("Scatter", "ScatterElements")
def scatter_elements(site: Site) -> Shape:
    _check_reduction(site)
    _require_updates(site, _element_indices(site))
    return site.shape(0)


def _element_indices(site: Site) -> Shape:
    shape = site.shape(0)
    indices = site.shape(1, len(shape))
    indexed = site.axis(site.attributes["axis"], len(shape))
    for axis, (size, used) in enumerate(zip(shape, indices, strict=True)):
        if axis != indexed:
            message = "indices of shape {} reach out of range on axis {} of the shape {}"
            site.require(at_least(size, used), message, indices, axis, shape)
    return indices


@define("GatherND", work=work.picking, traits=Trait.MOVING)
def gather_nd(site: Site) -> Shape:
    shape, indices, batch = site.shape(0), site.shape(1), site.attributes["batch_dims"]
    if not 0 <= batch < min(len(shape), len(indices)):
        message = "batch_dims {} must be below the ranks of the shapes {} and {}"
        site.fail(message, batch, list(shape), list(indices))
    pairs = zip(shape[:batch], indices[:batch], strict=True)
    shared = tuple(site.same(a, b, "the batch sizes of data and indices") for a, b in pairs)
    return shared + indices[batch:-1] + shape[batch + _tuple_length(site, len(shape) - batch) :]


@define("ScatterND")
def scatter_nd(site: Site) -> Shape:
    _check_reduction(site)
    shape, indices = site.shape(0), site.shape(1)
    if not indices:
        site.fail("its indices must have rank 1 or more")
    # The updates' rank tells how long an index is, even where that size is symbolic.
    length = len(shape) + len(indices) - 1 - len(site.shape(2))
    if not 0 <= length <= len(shape):
        message = "updates of shape {} do not fit indices of shape {} into the shape {}"
        site.fail(message, list(site.shape(2)), list(indices), list(shape))
    site.same(indices[-1], length, "the length of an index and what the updates' rank implies")
    _require_updates(site, indices[:-1] + shape[length:])
    return shape


def _tuple_length(site: Site, most: int) -> int:
    length = site.facts.pin(site.shape(1)[-1])
    if length is None:
        raise NotKnown
    if length > most:
        site.fail("an index has {} elements, but there are {} axes to index", length, most)
    return length


def _require_updates(site: Site, wanted: Shape) -> None:
    for axis, (a, b) in enumerate(zip(wanted, site.shape(2, len(wanted)), strict=True)):
        site.same(a, b, f"the indexed size and the updates' size on axis {axis}")


def _check_reduction(site: Site) -> None:
    if "reduction" not in site.attributes:
        return
    expect_choice(site, "reduction", "none", "add", "mul", "max", "min", "mean")
    dtype = site.value(0).dtype
    if site.attributes["reduction"] == "mean" and dtype is not None and dtype.kind in "bOc":
        site.fail("a mean needs integers or floats, but its data is {}", site.value(0).type)


@define("TensorScatter")
def tensor_scatter(site: Site) -> Shape:
    expect_choice(site, "mode", "linear", "circular")
    cache = site.shape(0)
    update = site.shape(1, len(cache))
    sequence = site.axis(site.attributes["axis"], len(cache))
    if sequence == 0:
        site.fail("its axis must not be the batch axis")
    for axis, (size, written) in enumerate(zip(cache, update, strict=True)):
        if axis == sequence:
            message = "an update of length {} is out of range for a cache of length {}"
            site.require(at_least(size, written), message, written, size)
        else:
            site.same(size, written, f"the sizes of cache and update on axis {axis}")
    if site.has(2):
        site.same(cache[0], site.shape(2, 1)[0], "the batch size and the count of write indices")
    return cache


@define("OneHot")
def one_hot(site: Site) -> Shape:
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape) + 1)
    if site.value(2).shape is not None:
        site.same(product(site.shape(2)), 2, "the count of values and that of [off, on]")
    return (*shape[:axis], size_operand(site, 1), *shape[axis:])


@define("Compress")
def compress(site: Site) -> Shape:
    if site.value(1).shape is not None:
        site.shape(1, 1)
    if "axis" not in site.attributes:
        return (_selected(site, product(site.shape(0))),)
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape))
    return (*shape[:axis], _selected(site, shape[axis]), *shape[axis + 1 :])


def _selected(site: Site, size: Dim) -> Dim:
    if site.value(1).constant is None:
        return symbol()
    (positions,) = site.constant(1).nonzero()
    if positions.size:
        last = int(positions[-1])
        site.require(at_least(size - 1, last), "index {} is out of range for size {}", last, size)
    return positions.size


@define("NonZero")
def non_zero(site: Site) -> Shape:
    shape = site.value(0).shape
    return symbol() if shape is None else len(shape), symbol()


@define("Unique")
def unique(site: Site) -> list[Inferred]:
    count = symbol()
    if "axis" not in site.attributes:
        shape = site.value(0).shape
        return [(count,), (count,), (symbol() if shape is None else product(shape),), (count,)]
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape))
    return [(*shape[:axis], count, *shape[axis + 1 :]), (count,), (shape[axis],), (count,)]
