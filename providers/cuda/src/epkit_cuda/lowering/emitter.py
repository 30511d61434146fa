"""The CUDA provider's emitter."""

from epkit_cuda.lowering import epilogues, recurrent, terms
from epkit_cuda.lowering.attention import cache, rotation
from epkit_cuda.lowering.blockwise import operators as blockwise
from epkit_cuda.lowering.experts import mixture
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives import (
    convolution,
    indexing,
    lines,
    maps,
    pooling,
    products,
    resize,
    rows,
)


class CudaEmitter(Launches):
    functions = terms.FUNCTIONS
    direct = (blockwise.lowers, mixture.lowers, recurrent.lowers)
    maps_before_norms = True

    computes, map = terms.computes, maps.compute
    sequence, gather, scatter = indexing.sequence, indexing.gather, indexing.scatter
    reduce, scan, softmax, norm = lines.reduce, lines.scan, rows.softmax, rows.norm
    matmul, conv, finishes = products.matmul, convolution.convolve, epilogues.finishes
    pool, pool_chain, resize = pooling.pool, pooling.pool, resize.resize
    attend, attend_to_cache, rotate = cache.attend, cache.attend_to_cache, rotation.rotate
