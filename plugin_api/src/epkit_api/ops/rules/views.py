"""Operators that keep the elements in order and change only the shape."""

from epkit_api.dims import Dim, Shape, at_least, differ, equal, exact_quotient, minimum, product
from epkit_api.ops import work
from epkit_api.ops.checks.operands import axis_count, lists_nothing
from epkit_api.ops.definition import Inferred, Moved, Trait, define
from epkit_api.ops.site import NotKnown, Site

_RESHAPING = Trait.RESHAPING | Trait.MOVING


@define("Identity", traits=_RESHAPING | Trait.ELEMENTWISE)
def identity(site: Site) -> Inferred:
    return site.value(0).type


@define("Shape", work=work.view)
def shape_of(site: Site) -> Shape:
    if site.value(0).shape is None:
        return site.fresh(1)
    return (len(site.shape(0)[site.attributes.get("start") : site.attributes.get("end")]),)


@define("Size", work=work.view)
def size_of(site: Site) -> Shape:
    return ()


@define("Flatten", traits=_RESHAPING)
def flatten(site: Site) -> Shape:
    shape, axis = site.shape(0), site.attributes["axis"]
    if axis != len(shape):
        axis = site.axis(axis, len(shape))
    return product(shape[:axis]), product(shape[axis:])


@define("Squeeze", moved=[Moved("axes", 1, since=13)], traits=_RESHAPING)
def squeeze(site: Site) -> Shape:
    shape = site.shape(0)
    if lists_nothing(site, 1):
        ones = [site.facts.decide(equal(dim, 1)) for dim in shape]
        if None in ones:
            raise NotKnown
        return tuple(dim for dim, is_one in zip(shape, ones, strict=True) if not is_one)
    axes = {site.axis(axis, len(shape)) for axis in site.ints(1)}
    for axis in axes:
        site.require(equal(shape[axis], 1), "axis {} of the shape {} is not 1", axis, shape)
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


@define("Unsqueeze", moved=[Moved("axes", 1, since=13)], traits=_RESHAPING)
def unsqueeze(site: Site) -> Shape:
    shape = list(site.shape(0))
    if not site.is_known(1):
        return site.fresh(len(shape) + axis_count(site, 1))
    axes = site.ints(1)
    for axis in sorted(site.axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return tuple(shape)


@define("Reshape", moved=[Moved("shape", 1, since=5)], traits=_RESHAPING)
def reshape(site: Site) -> Shape:
    if not site.is_known(1):
        return site.fresh(axis_count(site, 1))
    wanted, source = site.dims(1), site.value(0).shape
    sizes = [_resolve(site, wanted, axis, source) for axis in range(len(wanted))]
    if sizes.count(-1) > 1:
        site.fail("the shape {} has more than one -1", list(wanted))
    if source is None or None in sizes:
        return tuple(site.fresh(1)[0] if size is None or size == -1 else size for size in sizes)
    total = product(source)
    rest = product(size for size in sizes if size is not None and size != -1)
    message = "the shape {} cannot be reshaped to {}"
    if -1 not in sizes:
        site.require(equal(total, rest), message, source, wanted)
        return tuple(size for size in sizes if size is not None)
    site.require(differ(rest, 0), message + ", as -1 is ambiguous beside 0", source, wanted)
    inferred = exact_quotient(total, rest)
    if inferred is None:
        inferred = total // rest
        site.require(equal(inferred * rest, total), message, source, wanted)
    return tuple(inferred if size is None or size == -1 else size for size in sizes)


def _resolve(site: Site, wanted: Shape, axis: int, source: Shape | None) -> Dim | None:
    """One entry of a Reshape's target, with 0 standing for the input's size. None if unknown."""
    size = wanted[axis]
    copies = not site.attributes["allowzero"]
    if not isinstance(size, int):
        same = source is not None and axis < len(source) and source[axis] == size
        if same or site.assume(at_least(size, int(copies))):
            return size
        if copies and source is not None and _stands_for_itself(site, size, source[axis:]):
            return size
        pinned = site.facts.pin(size)
        if pinned is None:
            return None
        size = pinned
    if size < -1:
        site.fail("the shape {} has a negative size", list(wanted))
    if size != 0 or not copies:
        return size
    if source is not None and axis >= len(source):
        site.fail("the 0 in the shape {} has no axis of {} to copy", list(wanted), list(source))
    return None if source is None else source[axis]


def _stands_for_itself(site: Site, size: Dim, copied: Shape) -> bool:
    """It does unless it is negative, or is a 0 that copies another size. An empty batch is none."""
    least = minimum(copied[0], 1) if copied else 1
    may_be_filled = at_least(size, 1).proved() is None
    return may_be_filled and site.facts.insist(at_least(minimum(size, 1), least))
