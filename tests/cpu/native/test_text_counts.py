"""TfIdfVectorizer, alone and with the Tokenizer and StringNormalizer before it."""

import itertools
import random

import numpy as np
import pytest

from tests.support.models import make_model, node
from tests.support.native import assert_native, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain

LETTERS = [*"aaabB_1  -.#\n", "é", "É", "中", "😀", "\0"]
IN_C = ["python encode_texts", "count_text_ngrams"]
BY_RE2 = ["python encode_tokens", "count_text_ngrams"]


def texts(count, seed=0):
    rng = random.Random(seed)
    drawn = ["".join(rng.choices(LETTERS, k=rng.randrange(14))) for _ in range(count)]
    return np.array(drawn, object)[:, None]


def pool_of(ngrams, mode="TF", least=1, skips=0):
    """The n-grams are tuples, of every length up to the longest."""
    ngrams = sorted(dict.fromkeys(ngrams), key=len)
    longest, tokens = len(ngrams[-1]), [*itertools.chain(*ngrams)]
    starts = [sum(len(n) for n in ngrams if len(n) <= length) for length in range(longest)]
    return {
        "pool_strings" if isinstance(tokens[0], str) else "pool_int64s": tokens,
        "ngram_counts": starts,
        "ngram_indexes": [*range(len(ngrams), 0, -1)],
        "weights": [1 + index / 4 for index in range(len(ngrams))],
        "mode": mode,
        "min_gram_length": least,
        "max_gram_length": longest,
        "max_skip_count": skips,
    }


def tokenizer(source="x", **rule):
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#", **rule}
    return node("Tokenizer", source, "tokens", domain="com.microsoft", **settings)


def pipeline(front, x):
    """Its pool holds every token of `x`, padding included, and every pair of them."""
    inputs = {"x": (object, ["n", 1])}
    front = [*front, node("Flatten", "tokens", "rows")]
    (rows,) = run_plain(make_model(front, inputs, "rows"), {"x": x})
    ngrams = [("a",), *((t,) for t in rows.flat), *(p for r in rows for p in itertools.pairwise(r))]
    return make_model(
        [*front, node("TfIdfVectorizer", "rows", "y", **pool_of(ngrams))], inputs, "y"
    )


def check(front, steps, fewest=0):
    x = np.concatenate([texts(40), [["aaaaaaaab aaaaaaaaa aaaaaaaabaaaaaaaaé"]]])
    feeds = [x, x[:1], x[:fewest], texts(20, seed=1), np.array([["a\ud800b é"]], object)]
    assert_native(pipeline(front, x), *[{"x": some} for some in feeds], steps=steps)


@pytest.mark.parametrize(
    "pattern",
    r"""
    [a-zA-Z0-9_]+ \b\w\w+\b \b[a-z]+\b \S+ \S+\b \b\S* [^\s.]{2,3} \pL+ [\p{Han}é-]{1,} \PL{2} .
    .+ \b.{1,3}\b []a]+ [^]a[:space:]]+ a+ é \. [\x{1F600}b]+ aa* ab+ (?i)[bé]+ \b([a-z]+)\b
    \b[^\d\W]\w+\b \#\S* [^a]aa{0,2}\b (?:é\PL*)
    """.split(),
)
def test_runs_of_one_class_are_cut_in_c(pattern):
    check([tokenizer(tokenexp=pattern)], IN_C)


@pytest.mark.parametrize(
    "pattern",
    [r"\w+(?:-\w+)?", "a|ab", "(a)+", r"\Ba+", "a{,2}", "b|a.", r"a|b\x20", "^a|b$", "a+?"],
)
def test_any_other_pattern_is_cut_by_re2(pattern):
    check([tokenizer(tokenexp=pattern)], BY_RE2)


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        ({"tokenexp": r"\S{1,3}", "mincharnum": 2}, IN_C),
        ({"tokenexp": "a", "mincharnum": 2}, IN_C),
        ({"separators": [" ", "[-.]+", "中"], "mincharnum": 2}, IN_C),
        ({"separators": [""]}, IN_C),
        ({"separators": [" *"]}, BY_RE2),
        ({"separators": ["a *"]}, BY_RE2),
        ({"separators": ["aa", " "]}, BY_RE2),
    ],
)
def test_separators_and_least_lengths(rule, steps):
    check([tokenizer(**rule)], steps)


@pytest.mark.parametrize("action", ["LOWER", "UPPER", "NONE"])
def test_a_change_of_case_joins_in(action):
    front = [
        node("Constant", "", "flat", value_ints=[-1]),
        node("Reshape", "x flat", "texts"),
        node("StringNormalizer", "texts", "changed", case_change_action=action),
        tokenizer("changed", tokenexp=r"\S+"),
    ]
    check(front, IN_C, fewest=2)  # an empty vector gains no axis of tokens


@pytest.mark.parametrize("more", [{"stopwords": ["ab"]}, {"locale": "tr_TR"}])
def test_a_normalizer_that_does_more_stays_apart(more):
    x = np.array([["I ab"], ["AB"], ["İ b"]], object)
    front = [
        node("Constant", "", "flat", value_ints=[-1]),
        node("Reshape", "x flat", "texts"),
        node("StringNormalizer", "texts", "changed", case_change_action="LOWER", **more),
        tokenizer("changed", tokenexp=r"\S+"),
    ]
    model = pipeline(front, x)
    outputs, steps = run_with_steps(cpu_session(model), {"x": x})
    assert steps[-3:] == ["numpy StringNormalizer", *IN_C]
    assert_same(outputs, run_plain(model, {"x": x}))


@pytest.mark.parametrize("positive", [0, 1])
def test_hashes_of_strings(positive):
    only = node("MurmurHash3", "x", "y", domain="com.microsoft", positive=positive, seed=-7)
    model = make_model([only], {"x": (object, ["n", 1])}, "y")
    assert_native(model, {"x": texts(0)}, {"x": texts(60)}, steps=["python encode_texts", "murmur"])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("least", "skips"), [(1, 0), (2, 2), (3, 400)])
@pytest.mark.parametrize("tokens", [np.array([*"abcé"], object), np.int32([5, -1, 0, 9])])
def test_ngrams_of_tokens(mode, least, skips, tokens):
    rng = random.Random(least)
    ngrams = [tuple(rng.choices(tokens[:3].tolist(), k=1 + at % 3)) for at in range(20)]
    only = node("TfIdfVectorizer", "x", "y", **pool_of(ngrams, mode, least, skips))
    shapes = [(1, 1100), (5, 7), (3, 1), (2, 0), (0, 4)]
    feeds = [{"x": np.random.default_rng(0).choice(tokens, shape)} for shape in shapes]
    assert_native(make_model([only], {"x": (tokens.dtype, ["n", "t"])}, "y"), *feeds)
