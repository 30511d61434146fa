"""RE2's syntax and semantics. ONNX Runtime, which links RE2 itself, is the oracle."""

import itertools
import random
import re

import numpy as np
import pytest

from epkit_api.errors import InvalidModel
from tests.support.models import single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_plain

LETTERS = [*"abkKs_-]{,1 \t\n\v\\éÉßẞİ中٣😀", "\u212a", "\u017f", "\u0131", "\xa0", "i"]
TEXTS = np.array(
    [
        "",
        *LETTERS,
        *map("".join, itertools.product(LETTERS, repeat=2)),
        "a{,2}",
        "a\nb",
        "aaa",
        "a.*",
    ],
    object,
)


def assert_like_re2(op_type, x, **attributes):
    model, feeds = single_op(op_type, x, **attributes)
    assert_same(run_plain(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    "pattern",
    r"""
    \w+ \W \d \D \s \S\S [\w-]+ [^\W\d] [\d-a] .\b. .\B. \B \b
    [[:alpha:]]+ [[:^space:]] [^[:punct:][:digit:]] [[:word:]][[:blank:]]
    [[:cntrl:][:xdigit:]] [:alpha:]
    \pL+ \PL \p{Lu}\p{Ll} \p{^N} \P{^Nd} [\pN\p{So}] [^\pL\pZ] \p{Any} \pC \p{Han} \C\C
    (?i)k (?i)[r-t] (?i)ß (?i)i (?i)\w (?i)\W (?i)[^k] (?i)\p{Lu} (?i)[[:^upper:]]
    (?i:é)k a(?i)k|s (?i)k(?-i)k
    a$ a$\n a\z \Aa (?m)a$\n^b (?m)a\n^ a.b (?s)a.b (?U)a+ a+? a??b
    a{,2} a{2} a{2,} a{1,2} a{0} a{01} { []a] [^]a] [a\]] [a-]
    \Qa.*\E \Qa.* \Qa\E+ \x61 \x{1F600} \141 \_ \v \\
    (?P<x>a)b (?<x>a)b (|a)b (a*)* (a*)+b ()+ ^*a [^\s\S]|a
    """.split(),
)
def test_full_match(pattern):
    assert_like_re2("RegexFullMatch", TEXTS, pattern=pattern)


def random_pattern(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(
            ["a", "a", "b", "[ab]", ".", " ", r"\b", "^", "$", "(?m:^)", "(?m:$)", ""]
        )
    a, b = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    repeat = rng.choice(["*", "+", "?", "*?", "{2}", "{1,2}", "{2,}"])
    return rng.choice([a + b, a + b, f"({a}|{b})", f"({a}){repeat}"])


def test_random_patterns_find_the_longest_matches():
    rng = random.Random(0)
    x = np.array(["".join(rng.choices("aaabb \n", k=rng.randrange(8))) for _ in range(40)], object)
    settings = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "#"}
    for _ in range(200):
        pattern = f"(?:{random_pattern(rng)})"
        assert_like_re2("RegexFullMatch", x, pattern=pattern)
        assert_like_re2("Tokenizer", x, tokenexp=pattern, **settings)


@pytest.mark.parametrize("pattern", ["(a+)+b", "(a|a)*b", "(a*)*b", "(a?){40}a*b", ".*.*.*.*.*b"])
def test_ambiguous_patterns_do_not_blow_up(pattern):
    x = np.array(["a" * 5000, "a" * 5000 + "b"], object)
    assert run_plain(*single_op("RegexFullMatch", x, pattern=pattern))[0].tolist() == [False, True]


def test_a_pattern_with_billions_of_states():
    rng = random.Random(0)
    x = np.array(["".join(rng.choices("ab", k=2000)) for _ in range(10)], object)
    [y] = run_plain(*single_op("RegexFullMatch", x, pattern="[ab]*a[ab]{30}"))
    assert y.tolist() == [text[-31] == "a" for text in x]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("a(?=b)", "invalid perl operator: (?="),
        ("(?u)a", "invalid perl operator: (?u"),
        (r"(a)\1", r"invalid escape sequence: \1"),
        ("a\\", "trailing"),
        ("a*+", "bad repetition operator"),
        ("(a{50}){50}", "invalid repetition size"),
        ("[é-a]", "invalid character class range: é-a"),
        ("[a", "missing ]"),
        (r"(\pL\PL\pN){1000}", "too large"),
    ],
)
def test_refusals_name_the_cause(pattern, message, capfd):
    with pytest.raises(InvalidModel, match=re.escape(message)):
        check_inference(*single_op("RegexFullMatch", TEXTS, pattern=pattern))
    assert not capfd.readouterr().err


def test_empty_separators_cut_between_characters_and_not_bytes():
    x = np.array(["é中 a\ud800"], object)
    settings = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "#"}
    [y] = run_plain(*single_op("Tokenizer", x, separators=[" *"], **settings))
    assert y.tolist() == [["é", "中", "a", "\ud800"]]


@pytest.mark.parametrize("repeat", ["?", "*"])
def test_deep_nesting_runs(repeat):
    x = np.array(["aa", "b"], object)
    [y] = run_plain(*single_op("RegexFullMatch", x, pattern="(a" * 64 + f"){repeat}" * 64))
    assert y.tolist() == [True, False]
