"""The operators of ai.onnx.ml that go between maps and tensors."""

from epkit_api.dims import Shape, equal
from epkit_api.graph import DType, MapType, Node, SequenceType, TensorType, Type
from epkit_api.ops.definition import define
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import MAP_FORMS, cast_map_dtype, read_vocabulary
from epkit_api.ops.ml.scores import class_labels
from epkit_api.ops.semantics.tables import FLOAT, INT64, choice
from epkit_api.ops.site import Site


@define("ZipMap", domain=DOMAIN)
def zip_map(site: Site) -> Type:
    labels = class_labels(site.node)
    if site.value(0).shape is not None:
        columns = site.shape(0, 1, 2)[-1]
        message = "it has {} keys, but the input has {} columns"
        site.require(equal(columns, len(labels)), message, len(labels), columns)
    return SequenceType(MapType(labels.dtype, TensorType(FLOAT, ())))


@define("CastMap", domain=DOMAIN, dtypes=lambda node: [cast_map_dtype(node)])
def cast_map(site: Site) -> Shape:
    _require_keys(site, INT64)
    if choice(site.node, "map_form", MAP_FORMS) == "DENSE":
        return 1, *site.fresh(1)
    return 1, site.attributes["max_map"]


def _value_dtype(node: Node) -> list[DType | None]:
    source = node.reads[0].type
    element = source.element if isinstance(source, MapType) else None
    return [element.dtype if isinstance(element, TensorType) else None]


@define("DictVectorizer", domain=DOMAIN, dtypes=_value_dtype)
def dict_vectorizer(site: Site) -> Shape:
    vocabulary = read_vocabulary(site.node)
    _require_keys(site, vocabulary.dtype)
    return 1, len(vocabulary)


def _require_keys(site: Site, key: DType) -> None:
    source = site.value(0).type
    if source is not None and not (isinstance(source, MapType) and source.key == key):
        site.fail("its input must be a {}, but is a {}", MapType(key, None), source)
