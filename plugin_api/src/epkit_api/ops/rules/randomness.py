"""Operators that draw random numbers."""

from epkit_api.dims import Shape, at_least, minimum
from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.definition import Inferred, Moved, define
from epkit_api.ops.semantics.generated import requested_dtype
from epkit_api.ops.site import Site


@define("RandomNormal", "RandomUniform", dtypes=requested_dtype, random=True)
def drawn_in_shape(site: Site) -> Shape:
    return tuple(site.attributes["shape"])


@define("RandomNormalLike", "RandomUniformLike", "Bernoulli", dtypes=requested_dtype, random=True)
def drawn_like_input(site: Site) -> Shape:
    return site.shape(0)


@define("Multinomial", dtypes=requested_dtype, random=True)
def multinomial(site: Site) -> Shape:
    batch, classes = site.shape(0, 2)
    site.require(at_least(classes, minimum(batch, 1)), "there is no class to draw")
    return batch, site.attributes["sample_size"]


@define("Dropout", moved=[Moved("ratio", 1, since=12, dtype="float32")], random=True)
def dropout(site: Site) -> list[Inferred]:
    expect_scalar(site, 1)
    expect_scalar(site, 2)
    return [site.shape(0)] * 2
