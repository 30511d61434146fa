"""The classifiers and regressors of ai.onnx.ml: tree ensembles, linear models and SVMs."""

from epkit_api.dims import Dim, Shape, at_least, equal, product
from epkit_api.graph import DType, Node
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.forest import check_forest
from epkit_api.ops.ml.linear import read_linear_model
from epkit_api.ops.ml.scores import class_labels
from epkit_api.ops.ml.svm import read_svm
from epkit_api.ops.semantics.tables import FLOAT
from epkit_api.ops.site import Site


def _label_and_scores(node: Node) -> list[DType]:
    return [class_labels(node).dtype, FLOAT]


@define("TreeEnsemble", "TreeEnsembleRegressor", domain=DOMAIN)
def tree_scores(site: Site) -> Shape:
    forest = check_forest(site.node)
    rows, features = _rows_and_features(site)
    least = forest.least_features
    message = "its trees need at least {} features, but the input has {}"
    site.require(at_least(features, least), message, least, features)
    return rows, forest.target_count


@define("LinearRegressor", domain=DOMAIN)
def linear_scores(site: Site) -> Shape:
    model = read_linear_model(site.node)
    rows, features = _rows_and_features(site)
    _require_features(site, features, *[len(model.coefficients) // n for n in model.score_counts])
    return rows, model.width


@define("SVMRegressor", domain=DOMAIN)
def svm_scores(site: Site) -> Shape:
    machine = read_svm(site.node)
    rows, features = _rows_and_features(site)
    _require_features(site, features, machine.feature_count)
    return rows, machine.width


@define("TreeEnsembleClassifier", domain=DOMAIN, dtypes=_label_and_scores)
def tree_classifier(site: Site) -> list[Inferred]:
    return _with_labels(tree_scores(site))


@define("LinearClassifier", domain=DOMAIN, dtypes=_label_and_scores)
def linear_classifier(site: Site) -> list[Inferred]:
    return _with_labels(linear_scores(site))


@define("SVMClassifier", domain=DOMAIN, dtypes=_label_and_scores)
def svm_classifier(site: Site) -> list[Inferred]:
    return _with_labels(svm_scores(site))


def _with_labels(scores: Shape) -> list[Inferred]:
    return [scores[:1], scores]


def _rows_and_features(site: Site) -> tuple[Dim, Dim]:
    """A vector counts as one row."""
    shape = site.shape(0, 1, 2)
    return product(shape[:-1]), shape[-1]


def _require_features(site: Site, features: Dim, *allowed: int) -> None:
    site.require(
        equal(product(features - count for count in allowed), 0),
        "it takes {} features, but the input has {}",
        " or ".join(map(str, allowed)),
        features,
    )
