"""Microsoft's EmbedLayerNormalization."""

from typing import Any

import numpy as np

from epkit_api import Node, Value
from epkit_api.lowering import Norm, dense, normalized
from epkit_api.ops import MICROSOFT
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.inputs[2:7])
    words, segments, word_table, position_table, segment_table, gamma, beta, mask, positions = map(
        node.input, range(9)
    )
    batches, tokens = builder.shape(node.reads[0])
    total = builder.new((batches, tokens, builder.site(node).shape(2)[1]))

    def lookup(table: Value, ids: Value | None) -> dict[str, Any]:
        rows = dense(builder, builder.view(table))
        given = ids and dense(builder, builder.view(ids)).broadcast_to((batches, tokens))
        stride = given.strides[0] if given else 0
        return {"table": rows, "rows": rows.shape[0], "ids": given, "batch_stride": stride}

    pairs = (word_table, words), (position_table, positions), (segment_table, segments)
    lookups = [lookup(table, ids) for table, ids in pairs if table is not None]
    lengths = builder.new((batches,), np.dtype(np.int32))
    builder.emit(
        "embed",
        output=total,
        mask=mask and dense(builder, builder.view(mask)),
        lengths=lengths,
        batches=batches,
        tokens=tokens,
        width=total.shape[2],
        count=len(lookups),
        lookups=lookups,
    )
    norm = Norm(node.attributes["epsilon"], True, *map(builder.optional_view, (gamma, beta)))
    result = normalized(builder, total, [2], norm)
    builder.set_all(node, result, lengths, total)
