"""One module of native lowerings for each family of operators.

A model imports only the families that it needs. They are tried in the order of this table.
"""

FAMILIES = {
    "integer_arithmetic": "CombineCodes QLinearAdd QLinearMul",
    "integer_pooling": "AveragePool GlobalAveragePool MaxPool",
    "integer_products": """
        Add Cast Conv ConvInteger Gemm MatMul MatMulInteger MatMulIntegerToFloat Mul QGemm
        QLinearConv QLinearMatMul
    """,
    "activations": "Celu IsInf Selu Softsign ThresholdedRelu",
    "attention": "Attention ScaledDotProduct",
    "bitsandbytes": "MatMulBnb4",
    "blockwise": "GatherBlockQuantized MatMulNBits",
    "conv_transpose": "ConvTranspose",
    "convolution": "Conv FusedConv",
    "detection": "NonMaxSuppression RoiAlign",
    "einsum": "Einsum",
    "elementwise": """
        Abs Add And Cast CastLike Ceil Clip Cos Div Elu Equal Erf Exp Floor Gelu Greater
        GreaterOrEqual HardSigmoid HardSwish IsNaN LeakyRelu Less LessOrEqual Log Max Min Mish Mul
        Neg Not Or PRelu Pow Reciprocal Relu Round Sigmoid Sin Softplus Sqrt Sub Sum Swish Tanh
        Where Xor
    """,
    "forest": "ForestScores",
    "fused_norms": """
        EmbedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization
    """,
    "grid_sample": "GridSample",
    "group_norm": "GroupNorm GroupNormalization GroupNormalize InstanceNormalization",
    "group_query": "GroupQueryAttention",
    "indices": """
        Abs Add Cast Clip CumSum Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul
        Neg Range ReduceSum Sub Where
    """,
    "matmul": "Gemm MatMul",
    "microsoft_fused": """
        BiasAdd BiasGelu BiasSplitGelu FastGelu FusedMatMul Gelu QuickGelu TransposeMatMul
    """,
    "movement": "Concat DepthToSpace Gather SpaceToDepth Tile Trilu",
    "multi_head": "Attention MultiHeadAttention",
    "noise": "RandomNormal RandomNormalLike",
    "padding": "Pad",
    "points": "GatherElements GatherND Scatter ScatterElements ScatterND",
    "pooling": "AveragePool MaxPool",
    "quantization": "DequantizeLinear DynamicQuantizeLinear Lookup QuantizeLinear",
    "quantized_lstm": "DynamicQuantizeLSTM",
    "ranking": "ArgMax ArgMin TopK",
    "rare_norms": "LRN LpNormalization MeanVarianceNormalization",
    "recurrent": "GRU LSTM RNN",
    "reductions": """
        CumSum GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
        ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare
    """,
    "resize": "Resize Upsample",
    "rotary": "RotaryEmbedding RotateHalves",
    "rows": """
        BatchNormalization LayerNormalization LogSoftmax Normalize RMSNormalization
        SimplifiedLayerNormalization Softmax
    """,
    "views": """
        ConstantOfShape Expand Flatten Identity Reshape Slice Split Squeeze Transpose Unsqueeze
    """,
}

SIZED_BY_DATA = {"NonMaxSuppression"}
"""Their lowerings are tried even though only a run can tell the size of the result."""
