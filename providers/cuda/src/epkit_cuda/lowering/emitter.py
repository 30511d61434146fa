"""The CUDA provider's emitter."""

from epkit_cuda.lowering import blockwise
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives import (
    attention,
    convolution,
    images,
    indexing,
    lines,
    maps,
    products,
)


class CudaEmitter(Launches):
    functions = maps.FUNCTIONS
    direct = (blockwise.lowers,)
    adds_before_norms = True

    computes, map = maps.computes, maps.compute
    sequence, gather, scatter = indexing.sequence, indexing.gather, indexing.scatter
    reduce, scan, softmax, norm = lines.reduce, lines.scan, lines.softmax, lines.norm
    matmul, conv = products.matmul, convolution.convolve
    pool, resize = images.pool, images.resize
    attend, rotate, append_cache = attention.attend, attention.rotate, attention.append_cache
