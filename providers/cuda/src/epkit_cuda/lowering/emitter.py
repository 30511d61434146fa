"""The CUDA provider's emitter."""

from epkit_cuda.lowering import recurrent
from epkit_cuda.lowering.attention import cache, rotation
from epkit_cuda.lowering.blockwise import operators as blockwise
from epkit_cuda.lowering.experts import mixture
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives import (
    convolution,
    images,
    indexing,
    lines,
    maps,
    products,
)


class CudaEmitter(Launches):
    functions = maps.FUNCTIONS
    direct = (blockwise.lowers, mixture.lowers, recurrent.lowers)
    adds_before_norms = True

    computes, map = maps.computes, maps.compute
    sequence, gather, scatter = indexing.sequence, indexing.gather, indexing.scatter
    reduce, scan, softmax, norm = lines.reduce, lines.scan, lines.softmax, lines.norm
    matmul, conv = products.matmul, convolution.convolve
    pool, resize = images.pool, images.resize
    attend, attend_to_cache, rotate = cache.attend, cache.attend_to_cache, rotation.rotate
