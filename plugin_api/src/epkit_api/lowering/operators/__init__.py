"""Each operator in terms of the primitives, by family."""

from collections.abc import Callable
from typing import Any

from epkit_api.graph import Node
from epkit_api.operator_table import OperatorTable

lowers = OperatorTable[Callable[[Any, Node], None]](
    __name__,
    affine_grid="AffineGrid",
    attention="Attention ScaledDotProduct",
    col2im="Col2Im",
    conv_transpose="ConvTranspose",
    convolution="CausalConvWithState Conv FusedConv",
    determinant="Det",
    einsum="Einsum",
    elementwise="""
        Abs Acos Acosh Add And Asin Asinh Atan Atanh BiasAdd BiasGelu BiasSplitGelu BitShift
        BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Cos Cosh Div Elu
        Equal Erf Exp Expm1 FastGelu Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish IsInf
        IsNaN LeakyRelu Less LessOrEqual Log Log1p Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow
        QuickGelu Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum
        Swish Tan Tanh ThresholdedRelu Where Xor
    """,
    gates="GatedAdd GatedRMSNorm GeGLU LinearAttentionGate SwiGLU",
    group_query="GroupQueryAttention",
    indexing="""
        Gather GatherElements GatherND MaxUnpool OneHot ReverseSequence Scatter ScatterElements
        ScatterND
    """,
    integer_products="ConvInteger MatMulInteger QLinearConv QLinearMatMul",
    matmul="FusedMatMul Gemm MatMul TransposeMatMul",
    movement="Concat DepthToSpace Range SpaceToDepth Tile Trilu",
    multi_head="Attention MultiHeadAttention",
    norms="""
        BatchNormalization GroupNormalization GroupNormalize InstanceNormalization
        LayerNormalization LogSoftmax Normalize RMSNormalization SimplifiedLayerNormalization
        SkipLayerNormalization SkipSimplifiedLayerNormalization Softmax
    """,
    padding="Pad",
    pooling="AveragePool MaxPool",
    quantization="DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
    rare_norms="LRN LpNormalization MeanVarianceNormalization",
    reductions="""
        ArgMax ArgMin CumSum GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum
        ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
    """,
    resize="Resize Upsample",
    rotary="MRotaryEmbedding RotaryEmbedding RotateHalves",
    tensor_scatter="TensorScatter",
    views="""
        ConstantOfShape Expand Flatten Identity Reshape Slice Split Squeeze Transpose Unsqueeze
    """,
)
