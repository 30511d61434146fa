"""Operators that fold, accumulate or rank the elements along axes."""

from collections.abc import Collection

from epkit_api.dims import Shape, at_least, product, symbol
from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.definition import Inferred, Moved, Trait, define
from epkit_api.ops.semantics.reduction_axes import reduced_axes
from epkit_api.ops.site import NotKnown, Site


@define("ReduceSum", moved=[Moved("axes", 1, since=13)], traits=Trait.REDUCING)
@define(
    *"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare".split(),
    moved=[Moved("axes", 1, since=18)],
    traits=Trait.REDUCING,
)
def reduce(site: Site) -> Shape:
    shape = site.shape(0)
    count = product(site.shape(1)) if site.has(1) else 0
    if count != 0 and not site.is_known(1):
        if site.attributes["keepdims"]:
            return tuple(1 if size == 1 else symbol() for size in shape)
        if count != 1 or not shape:
            raise NotKnown  # an axis may be named twice, so their number does not give the rank
        return site.fresh(len(shape) - 1)
    axes = [site.axis(axis, len(shape)) for axis in site.ints(1)] if count != 0 else []
    return _folded(site, shape, reduced_axes(site.node, axes, len(shape)))


@define("ArgMax", "ArgMin")
def arg_extreme(site: Site) -> Shape:
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape))
    result = _folded(site, shape, [axis])
    enough = at_least(product(shape), product(result))
    site.require(enough, "axis {} of the shape {} has no element to choose", axis, shape)
    return result


@define("CumProd", "CumSum")
def cumulative(site: Site) -> Shape:
    shape = site.shape(0)
    expect_scalar(site, 1)
    if site.value(1).constant is not None:
        site.axis(site.ints(1)[0], len(shape))
    return shape


@define("LogCumSumExp")
def log_cum_sum_exp(site: Site) -> Shape:
    site.axis(site.attributes["axis"], len(site.shape(0)))
    return site.shape(0)


@define("TopK", moved=[Moved("k", 1, since=10)])
def top_k(site: Site) -> list[Inferred]:
    shape = site.shape(0)
    axis = site.axis(site.attributes["axis"], len(shape))
    expect_scalar(site, 1)
    (k,) = site.dims(1) if site.is_known(1) else site.fresh(1)
    for condition in (at_least(k, 0), at_least(shape[axis], k)):
        site.require(condition, "k must be from 0 to {}, but is {}", shape[axis], k)
    return [(*shape[:axis], k, *shape[axis + 1 :])] * 2


def _folded(site: Site, shape: Shape, axes: Collection[int]) -> Shape:
    if site.attributes["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)
