"""Operators on strings."""

from epkit_api.dims import Shape, at_least, equal
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.semantics.tables import STRING, choice
from epkit_api.ops.site import NotKnown, Site
from epkit_api.ops.text.ngrams import read_ngram_pool
from epkit_api.ops.text.patterns import read_pattern
from epkit_api.ops.text.tokenizer import read_tokenization


@define("StringConcat")
def string_concat(site: Site) -> Shape:
    return site.broadcast(site.shape(0), site.shape(1))


@define("StringSplit")
def string_split(site: Site) -> list[Inferred]:
    return [site.shape(0) + site.fresh(1), site.shape(0)]


@define("StringNormalizer")
def string_normalizer(site: Site) -> Shape:
    choice(site.node, "case_change_action", ("NONE", "LOWER", "UPPER"))
    shape = site.shape(0, 1, 2)
    if len(shape) == 2:
        site.require(equal(shape[0], 1), "the input must have one row, but has shape {}", shape)
    count = site.fresh(1) if site.attributes.get("stopwords") else shape[-1:]
    return (1,) * (len(shape) - 1) + count


@define("RegexFullMatch")
def regex_full_match(site: Site) -> Shape:
    read_pattern(site.node, site.attributes.get("pattern", ""))
    return site.shape(0)


@define("TfIdfVectorizer")
def tf_idf_vectorizer(site: Site) -> Shape:
    pool, dtype = read_ngram_pool(site.node), site.value(0).dtype
    if dtype is not None and (dtype == STRING) != (pool.tokens.dtype == STRING):
        site.fail("its pool is {}, but its input is {}", pool.tokens.dtype, dtype)
    return *site.shape(0, 0, 1, 2)[:-1], pool.width


@define_contrib(
    "Tokenizer",
    inputs="X:string",
    outputs="string",
    required={"mark": int, "mincharnum": int, "pad_value": str},
    optional={"separators": tuple, "tokenexp": str},
)
def tokenizer(site: Site) -> Shape:
    read_tokenization(site.node)
    shape = site.shape(0, 1, 2)
    if shape[-1] == 0:
        return shape  # an empty last axis gains no axis of tokens
    if not site.assume(at_least(shape[-1], 1)):
        raise NotKnown
    return shape + site.fresh(1)
