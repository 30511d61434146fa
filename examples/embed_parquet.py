"""Embed the `text` column of a Parquet file on Ray, with all-MiniLM-L6-v2.

python embed_parquet.py TEXTS.parquet OUTPUT_FOLDER
"""

import sys

import numpy as np
import ray
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from epkit.ray import Batch, Predictor

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder(Predictor):
    def __init__(self) -> None:
        # Each actor fetches the files itself, as it may be on another machine.
        super().__init__(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
        settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        settings.padding = None
        self.tokenizer = settings.compile()

    def feeds(self, batch: Batch) -> Batch:
        rows = [self.tokenizer.encode(text).ids for text in batch["text"]]
        lengths = np.array([len(row) for row in rows])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(is_token.shape, np.int64)
        ids[is_token] = np.concatenate(rows)
        mask = is_token.astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}

    def columns(self, batch: Batch, feeds: Batch, outputs: Batch) -> dict[str, np.ndarray]:
        is_token = feeds["attention_mask"][..., None] == 1
        sums = outputs["last_hidden_state"].sum(axis=1, where=is_token)
        return {**batch, "embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def embed_file(source: str, target: str, embedder: type[Predictor] = Embedder) -> None:
    texts = ray.data.read_parquet(source)
    # Ray restarts an actor that dies, and gives its batches out again.
    actors = ray.data.ActorPoolStrategy(min_size=1)
    texts.map_batches(embedder, batch_size=32, num_cpus=1, compute=actors).write_parquet(target)


if __name__ == "__main__":
    embed_file(*sys.argv[1:3])
