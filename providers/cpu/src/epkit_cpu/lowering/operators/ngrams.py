"""Features of text: the n-grams of tokens or of whole texts, and hashes."""

from typing import Any

import numpy as np

from epkit_api import Node
from epkit_api.dims import product
from epkit_api.lowering import FLOAT, INT64, Decline, Term, View, chained, computed, dense
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.tables import STRING
from epkit_api.ops.text.tokenizer import Tokenization
from epkit_cpu.lowering.classical.key_table import key_table
from epkit_cpu.lowering.classical.ngram_pool import Ngrams, countable
from epkit_cpu.lowering.classical.token_runs import Runs, as_runs, stays_within_words
from epkit_cpu.lowering.classical.vocabulary import as_bytes, vocabulary
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.stand_ins import DOMAIN
from epkit_cpu.plan.conversions import joined_texts


@lowers("TfIdfVectorizer")
def count_ngrams(builder: CpuEmitter, node: Node) -> None:
    x, ngrams = builder.view(node.reads[0]), countable(node)
    numbers = np.arange(1, len(ngrams.tokens) + 1)
    counts = builder.new(builder.shape(node.output))
    builder.emit(
        "count_ngrams",
        input=dense(builder, x if x.dtype == INT64 else computed(builder, x.shape, x, INT64)),
        output=counts,
        tokens=key_table(np.array(ngrams.tokens, INT64), numbers, 0),
        pool=_pool(ngrams),
        rows=product(x.shape[:-1]),
        length=product(x.shape[-1:]),
    )
    _weigh(builder, node, ngrams, counts)


@lowers("CountTextNgrams", domain=DOMAIN)
def count_text_ngrams(builder: CpuEmitter, node: Node) -> None:
    ngrams: Ngrams = node.attributes["ngrams"]
    rules: Tokenization = node.attributes["rules"]
    strings, case = builder.operand(node.reads[0]), node.attributes["case"]
    if runs := as_runs(rules):
        texts = builder.emit_conversion("encode_texts", strings, case)
    else:
        is_wordwise = bool(rules.token) and stays_within_words(rules.token)
        cuts: list[int | str] = [is_wordwise, rules.least_length, rules.token, *rules.separators]
        runs, texts = Runs(), builder.emit_conversion("encode_tokens", strings, case, *cuts)
    counts = builder.new(builder.shape(node.output))
    rows, words = counts.shape[0], list(map(str, ngrams.tokens))
    members = {"members": View.of(runs.members), "member_count": len(runs.members)}
    builder.emit(
        "count_text_ngrams",
        texts=as_bytes(texts),
        starts=builder.new((rows + 1,), INT64),
        output=counts,
        rule=runs._asdict() | members,
        tokens=vocabulary(builder, joined_texts(words), len(words), "TEXT_END"),
        pool=_pool(ngrams),
        rows=rows,
        padding=words.index(rules.padding) + 1 if rules.padding in words else 0,
    )
    _weigh(builder, node, ngrams, counts)


@lowers("MurmurHash3", domain=MICROSOFT)
def murmur(builder: CpuEmitter, node: Node) -> None:
    if node.reads[0].dtype != STRING:
        raise Decline("it hashes only strings")
    texts = builder.emit_conversion("encode_texts", builder.operand(node.reads[0]), "")
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    seed = node.attributes["seed"] % 2**32
    builder.emit("murmur", texts=as_bytes(texts), output=output, count=output.size, seed=seed)
    builder.set(node.output, output)


def _pool(ngrams: Ngrams) -> dict[str, Any]:
    """A kernel's NgramPool argument."""
    return {
        "branches": key_table(ngrams.keys, ngrams.branches, 0),
        "base": len(ngrams.tokens) + 1,
        "longest": ngrams.longest,
        "strides": ngrams.strides,
        "width": ngrams.pool.width,
    }


def _weigh(builder: CpuEmitter, node: Node, ngrams: Ngrams, counts: View) -> None:
    f, pool = builder.apply, ngrams.pool
    weights = np.ones(pool.width, FLOAT)
    weights[pool.columns] = pool.weights
    term: Term = counts
    if pool.mode == "IDF" or not np.isfinite(weights).all():
        found = (
            builder.constant(weights)
            if pool.mode == "IDF"
            else f("Mul", counts, builder.constant(weights))
        )
        term = f("Where", f("Less", 0.0, counts), found, 0.0)
    elif (weights != 1).any():
        term = f("Mul", counts, builder.constant(weights))
    builder.set(node.output, counts if term is counts else chained(builder, counts.shape, term))
