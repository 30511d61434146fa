"""The operators that have kernels of their own. They are tried before the shared lowerings."""

from epkit_api.lowering import Lowering, OperatorTable

lowers = OperatorTable[Lowering](
    __name__,
    bitsandbytes="MatMulBnb4",
    blockwise="GatherBlockQuantized MatMulNBits",
    dictionaries="DictVectorizer ZipMap",
    categories="CategoryMapper DecodeStrings EncodeStrings LabelEncoder OneHotEncoder",
    detection="NonMaxSuppression RoiAlign",
    embedding="EmbedLayerNormalization",
    features="ArrayFeatureExtractor Binarizer FeatureVectorizer Imputer Normalizer Scaler",
    experts="MoE QMoE",
    forest="ForestScores",
    gating="Mul",
    grid_sample="DeformConv GridSample",
    group_norm="GroupNorm GroupNormalization GroupNormalize InstanceNormalization",
    linear_attention="LinearAttention",
    maxima="MaxPool",
    ngrams="CountTextNgrams MurmurHash3 TfIdfVectorizer",
    noise="RandomNormal RandomNormalLike",
    points="Distances SvmDecisions SvmVotes",
    quantization="DynamicQuantizeLinear Lookup QuantizeLinear",
    quantized_lstm="DynamicQuantizeLSTM",
    ranking="TopK",
    recurrent="GRU LSTM RNN",
    softmax="LogSoftmax Softmax",
    triangle="Trilu",
)

SIZED_BY_DATA = {"NonMaxSuppression"}
"""Their lowerings are tried even though only a run can tell the size of the result."""
