"""Classification losses."""

from epkit_api.ops.checks.expectations import batched_shape, expect_choice, expect_shape
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site


@define("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(site: Site) -> list[Inferred]:
    expect_choice(site, "reduction", "none", "sum", "mean")
    scores = batched_shape(site, 0, 2)
    samples = (scores[0], *scores[2:])
    expect_shape(site, 1, samples, "a class for each sample")
    expect_shape(site, 2, scores[1:2], "a weight for each class")
    return [samples if site.attributes["reduction"] == "none" else (), scores]
