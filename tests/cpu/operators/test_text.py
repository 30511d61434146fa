import numpy as np
import pytest

from epkit_api.errors import InvalidArgument, InvalidModel
from tests.support.models import single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op

TOKENIZER = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "#"}


def strings(items):
    return np.array(items, object)


def test_concat_broadcasts_and_keeps_trailing_nulls():
    [y] = run_op("StringConcat", strings([["a"], ["é"]]), strings(["", "\0"]))
    assert y.tolist() == [["a", "a\0"], ["é", "é\0"]]
    assert_same(run_op("StringConcat", strings("a"), strings("b")), [strings("ab")])


@pytest.mark.parametrize(
    ("text", "settings", "pieces"),
    [
        (" a\tb\n c ", {}, ["a", "b", "c"]),
        (" a  b  c ", {"maxsplit": 1}, ["a", "b  c"]),
        ("  ", {}, []),
        ("a--b--", {"delimiter": "--"}, ["a", "b", ""]),
        ("a-b", {"delimiter": "-", "maxsplit": 0}, ["a-b"]),
        ("", {"delimiter": "-"}, [""]),
    ],
)
def test_split_a_scalar(text, settings, pieces):
    got = run_op("StringSplit", strings(text), outputs=2, **settings)
    assert_same(got, [strings(pieces), np.array(len(pieces))])


@pytest.mark.parametrize(
    ("x", "settings", "wanted"),
    [
        (["ÉCOLE", "", "Ж I"], {"case_change_action": "LOWER"}, ["école", "", "ж i"]),
        (["é"], {"case_change_action": "UPPER", "locale": "xx_YY.nowhere"}, ["É"]),
        (["Iİ"], {"case_change_action": "LOWER", "locale": "tr_TR.UTF-8"}, ["\u0131i"]),
        (["i\u0131"], {"case_change_action": "UPPER", "locale": "az"}, ["İI"]),
        (["Été", "the Cat", "THE"], {"stopwords": ["ÉTÉ", "the"]}, ["the Cat"]),
        (["The", "the"], {"stopwords": ["the"], "is_case_sensitive": 1}, ["The"]),
        ([["a", "A"]], {"stopwords": ["a"]}, [[""]]),
        ([], {"case_change_action": "LOWER"}, []),
    ],
)
def test_normalizer(x, settings, wanted):
    assert_same(run_op("StringNormalizer", strings(x), **settings), [strings(wanted)])


def test_normalizer_without_stop_words_keeps_its_size():
    graph = check_inference(*single_op("StringNormalizer", strings(["a", "b"])))[1]
    assert graph.outputs[0].shape == graph.inputs[0].shape


def test_normalizer_takes_one_row():
    with pytest.raises(InvalidArgument, match="must have one row"):
        run_op("StringNormalizer", strings([["a"], ["b"]]))


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "settings",
    [
        {"tokenexp": r"\w+"},
        {"tokenexp": r"\pL+", "mincharnum": 3},
        {"tokenexp": "a|ab|abc"},
        {"tokenexp": r"\w+?"},
        {"tokenexp": "(a|ab)(c|bcd)?"},
        {"tokenexp": "ab|bcd", "mincharnum": 3},
        {"tokenexp": r"^\w|\b\d"},
        {"tokenexp": "[ab]*"},
        {"tokenexp": "nowhere"},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" "]},
        {"separators": [",|, ", "[ \n]+", "^a"], "mincharnum": 2},
    ],
    ids=str,
)
def test_tokenizer(settings, mark):
    x = strings([["abcd, abc  a,b", ""], ["naïve café\n42x7", "да и нет"]])
    settings = {**TOKENIZER, "mark": mark, **settings}
    wanted = run_onnxruntime(*single_op("Tokenizer", x, **settings))
    assert_same(run_op("Tokenizer", x, **settings), wanted)


@pytest.mark.parametrize(("shape", "wanted"), [((0,), (0,)), ((2, 0), (2, 0)), ((0, 2), (0, 2, 0))])
def test_tokenizer_on_no_strings(shape, wanted):
    assert (
        run_op("Tokenizer", np.empty(shape, object), tokenexp="a", **TOKENIZER)[0].shape == wanted
    )


def test_an_empty_separator_match_loses_no_character():
    [y] = run_op("Tokenizer", strings(["ab cd"]), separators=[r"\b"], **TOKENIZER)
    assert y.tolist() == [["ab", " ", "cd"]]


def test_tokenizer_keeps_its_rank_for_symbolic_sizes():
    graph = check_inference(*single_op("Tokenizer", strings(["a"]), tokenexp="a", **TOKENIZER))[1]
    assert graph.outputs[0].shape[:-1] == graph.inputs[0].shape


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "exactly one of tokenexp, separators"),
        ({"tokenexp": "a", "separators": ["b"]}, "exactly one of tokenexp, separators"),
        ({"tokenexp": "a", "mincharnum": 0}, "must be positive"),
        ({"tokenexp": ".", "mincharnum": 2}, "must be 1"),
        ({"tokenexp": "a", "pad_value": None}, "'pad_value' is missing"),
        ({"separators": ["("]}, r"missing \)"),
    ],
)
def test_tokenizer_refusals(settings, message):
    with pytest.raises(InvalidModel, match=message):
        run_op("Tokenizer", strings(["a"]), **{**TOKENIZER, **settings})
