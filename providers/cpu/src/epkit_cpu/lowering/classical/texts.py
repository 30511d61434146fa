"""Joining a Tokenizer to the TfIdfVectorizer that reads it.

The tokens between them then never exist, and nor does their number, which would start a new stage.
"""

from collections.abc import Collection
from dataclasses import replace

from epkit_api import Graph, Node, Value
from epkit_api.dims import Facts
from epkit_api.lowering import Decline
from epkit_api.ops import MICROSOFT, Trait, has_trait
from epkit_api.ops.text.cases import case_change
from epkit_api.ops.text.tokenizer import read_tokenization
from epkit_api.toolkit.staging import is_sized
from epkit_cpu.lowering.classical.ngram_pool import countable
from epkit_cpu.lowering.stand_ins import own_node

_METHODS = {str: "", str.lower: "lower", str.upper: "upper"}


def joined(graph: Graph, facts: Facts, planned: Collection[Node]) -> Graph:
    """`planned` are the nodes of the first stage."""
    replacements = {}
    for node in graph.nodes:
        tokenizer = _tokenizer_of(graph, node) if node.is_a("TfIdfVectorizer") else None
        if tokenizer is None or tokenizer not in planned or not is_sized(node.output, facts):
            continue
        rules = read_tokenization(tokenizer)
        try:
            ngrams = countable(node)
        except Decline:
            continue
        if not rules.marked:
            texts, case = _source(graph, tokenizer.reads[0])
            details = {"ngrams": ngrams, "rules": rules, "case": case}
            whole = own_node(node, "CountTextNgrams", [texts], node.output, **details)
            replacements[node] = [replace(whole, sources=tokenizer.sources + node.sources)]
    return graph.rewritten(replacements)


def _tokenizer_of(graph: Graph, vectorizer: Node) -> Node | None:
    """The one that gives it the tokens of one text in each row."""
    tokens = vectorizer.reads[0]
    node = graph.producer(tokens)
    if node and node.is_a("Flatten") and node.attributes["axis"] == 1:
        node = graph.producer(node.reads[0])
    if node is None or (node.domain, node.op_type) != (MICROSOFT, "Tokenizer"):
        return None
    texts = node.reads[0].shape
    has_texts_as_rows = texts and texts[1:] in ((), (1,)) and texts != (0,)
    return node if has_texts_as_rows and len(tokens.shape or ()) == 2 else None


def _source(graph: Graph, texts: Value) -> tuple[Value, str]:
    """The same texts before any reshaping and change of case, and the method that changes that."""
    case = ""
    while node := graph.producer(texts):
        if node.is_a("StringNormalizer") and not case and not node.attributes.get("stopwords"):
            if (method := _METHODS.get(case_change(node))) is None:
                break
            case = method
        elif not has_trait(node, Trait.RESHAPING):
            break
        texts = node.reads[0]
    return texts, case
