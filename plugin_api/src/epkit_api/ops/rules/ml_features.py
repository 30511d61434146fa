"""The operators of ai.onnx.ml that select, scale and encode the features of a tensor."""

from epkit_api.dims import Dim, Shape, equal, product
from epkit_api.graph import DType, Node
from epkit_api.ops.definition import define
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import (
    NORMS,
    label_values,
    read_categories,
    read_imputed_values,
    read_translation,
)
from epkit_api.ops.semantics.tables import INT64, STRING, choice
from epkit_api.ops.site import Site


@define("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(site: Site) -> Shape:
    shape = site.shape(0)
    if not shape:
        site.fail("its input is a scalar, which has no features to select")
    return *(shape[:-1] or (1,)), product(site.shape(1))


@define("Binarizer", domain=DOMAIN)
def binarizer(site: Site) -> Shape:
    return site.shape(0)


@define("Normalizer", domain=DOMAIN)
def normalizer(site: Site) -> Shape:
    choice(site.node, "norm", NORMS)
    return site.shape(0, 1, 2)


@define("Scaler", domain=DOMAIN)
def scaler(site: Site) -> Shape:
    for name in ("offset", "scale"):
        _require_one_per_feature(site, len(site.attributes.get(name, ())) or 1, f"{name}s")
    return site.shape(0)


@define("Imputer", domain=DOMAIN)
def imputer(site: Site) -> Shape:
    dtype = site.value(0).dtype
    if dtype is not None:
        count = len(read_imputed_values(site.node, dtype))
        _require_one_per_feature(site, count, "imputed values")
    return site.shape(0)


def _require_one_per_feature(site: Site, count: int, what: str) -> None:
    if count != 1:
        features = product(site.shape(0)[-1:])
        message = "it has {} {}, but the input has {} features"
        site.require(equal(features, count), message, count, what, features)


def _translated_dtype(node: Node) -> list[DType | None]:
    source = node.reads[0].dtype
    if source is not None:
        return [read_translation(node, source).values.dtype]
    is_one_way = node.op_type == "LabelEncoder" and node.version >= 2
    return [label_values(node).dtype if is_one_way else None]


@define("CategoryMapper", "LabelEncoder", domain=DOMAIN, dtypes=_translated_dtype)
def translate(site: Site) -> Shape:
    return site.shape(0)


@define("OneHotEncoder", domain=DOMAIN)
def one_hot_encoder(site: Site) -> Shape:
    categories, dtype = read_categories(site.node), site.value(0).dtype
    if dtype is not None and categories.dtype != (STRING if dtype == STRING else INT64):
        site.fail("its categories are {}, but its input is {}", categories.dtype, dtype)
    return *site.shape(0), len(categories)


@define("FeatureVectorizer", domain=DOMAIN)
def feature_vectorizer(site: Site) -> Shape:
    count = len(site.node.inputs)
    widths = site.attributes.get("inputdimensions", ())
    if not count:
        site.fail("it has no inputs")
    if widths and (len(widths) != count or min(widths) < 0):
        site.fail("'inputdimensions' must give {} sizes, but is {}", count, list(widths))
    matrices = [_as_matrix(site.shape(index)) for index in range(count)]
    rows = matrices[0][0]
    for other, _ in matrices[1:]:
        rows = site.same(rows, other, "the numbers of rows")
    return rows, sum(widths or [columns for _, columns in matrices])


def _as_matrix(shape: Shape) -> tuple[Dim, Dim]:
    return (shape[0], product(shape[1:])) if len(shape) > 1 else (1, product(shape))
