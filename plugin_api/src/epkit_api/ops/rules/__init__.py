"""Shape rules, one module for each family of operators."""

FAMILIES = {
    "activations": """
        Celu Elu GeGLU Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax Mish PRelu Relu Selu
        Shrink Sigmoid Softmax Softplus Softsign SwiGLU Swish ThresholdedRelu
    """,
    "attention": "Attention FlexAttention",
    "casts": "BitCast Cast CastLike",
    "compiled": "EPContext",
    "control_flow": "If Loop Scan SequenceMap",
    "convolution": """
        CausalConvWithState Col2Im Conv ConvInteger ConvTranspose DeformConv QLinearConv
    """,
    "elementwise": """
        Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
        BitwiseXor Ceil Clip Cos Cosh Div Equal Erf Exp Expm1 Floor Greater GreaterOrEqual IsInf
        IsNaN Less LessOrEqual Log Log1p Max Mean Min Mod Mul Neg Not Or Pow Reciprocal Round Sign
        Sin Sinh Sqrt Sub Sum Tan Tanh Where Xor
    """,
    "generators": "ConstantOfShape EyeLike Range",
    "hashing": "MurmurHash3",
    "images": "ImageDecoder",
    "indexing": """
        Compress Gather GatherElements GatherND NonZero OneHot Scatter ScatterElements ScatterND
        TensorScatter Unique
    """,
    "linear_algebra": "Det Einsum Gemm GroupedMatMul MatMul",
    "linear_attention": "LinearAttention",
    "losses": "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    "microsoft_activations": "BiasAdd BiasGelu BiasSplitGelu FastGelu Gelu QuickGelu",
    "microsoft_attention": "Attention MultiHeadAttention QAttention",
    "microsoft_blockwise": "GatherBlockQuantized MatMulBnb4 MatMulNBits",
    "microsoft_experts": "MoE QMoE",
    "microsoft_fused": """
        CausalConvWithState FusedConv FusedGemm FusedMatMul NhwcConv TransposeMatMul
    """,
    "microsoft_gates": "GatedAdd GatedRMSNorm LinearAttentionGate",
    "microsoft_group_query": "GroupQueryAttention",
    "microsoft_integer_products": """
        DynamicQuantizeLSTM DynamicQuantizeMatMul MatMulIntegerToFloat QGemm
    """,
    "microsoft_inverse": "Inverse",
    "microsoft_normalization": """
        EmbedLayerNormalization GroupNorm QEmbedLayerNormalization SimplifiedLayerNormalization
        SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization
    """,
    "microsoft_qlinear": """
        NhwcMaxPool QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool
        QLinearLeakyRelu QLinearMul QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere
    """,
    "microsoft_search": "BeamSearch GreedySearch Sampling WhisperBeamSearch",
    "microsoft_sparse_attention": "SparseAttention",
    "ml_features": """
        ArrayFeatureExtractor Binarizer CategoryMapper FeatureVectorizer Imputer LabelEncoder
        Normalizer OneHotEncoder Scaler
    """,
    "ml_maps": "CastMap DictVectorizer ZipMap",
    "ml_models": """
        LinearClassifier LinearRegressor SVMClassifier SVMRegressor TreeEnsemble
        TreeEnsembleClassifier TreeEnsembleRegressor
    """,
    "movement": """
        CenterCropPad Concat DepthToSpace Expand Pad ReverseSequence Slice SpaceToDepth Split Tile
        Transpose Trilu
    """,
    "normalization": """
        BatchNormalization GroupNormalization InstanceNormalization LRN LayerNormalization
        LpNormalization MeanVarianceNormalization RMSNormalization
    """,
    "optimizers": "Adagrad Adam Momentum",
    "packing": "DequantizePacked Pack Unpack",
    "pooling": "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool MaxUnpool",
    "quantization": """
        DequantizeLinear DynamicQuantizeLinear ExtendedDequantizeLinear ExtendedQuantizeLinear
        MatMulInteger QLinearMatMul QuantizeLinear
    """,
    "randomness": """
        Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    """,
    "recurrent": "GRU LSTM RNN",
    "reductions": """
        ArgMax ArgMin CumProd CumSum LogCumSumExp ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
        ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare TopK
    """,
    "regions": "CropAndResize MaxRoiPool RoiAlign",
    "resampling": "AffineGrid GridSample Resize Upsample",
    "rotary": "MRotaryEmbedding RotaryEmbedding",
    "sequences": """
        ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt
        SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SplitToSequence
    """,
    "signal": "BlackmanWindow DFT HammingWindow HannWindow MelWeightMatrix STFT",
    "suppression": "NonMaxSuppression",
    "text": "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer Tokenizer",
    "views": "Flatten Identity Reshape Shape Size Squeeze Unsqueeze",
}
"""The operators of each module, which is imported when a model has one of them."""
