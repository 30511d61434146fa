"""fastembed embeds texts, in this process and then in two workers."""

import sys

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from results import save

NAME = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["Tea.", "The ferry leaves at dawn.", "", "A longer text about rivers and bridges. " * 9]

TextEmbedding.add_custom_model(
    NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384, model_file="onnx/model.onnx"
)

if __name__ == "__main__":
    model = TextEmbedding(NAME, cache_dir=f"{sys.prefix}/models")
    save(
        here=list(model.embed(TEXTS, batch_size=3)),
        in_workers=list(model.embed(TEXTS, batch_size=1, parallel=2)),
    )
