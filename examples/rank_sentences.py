"""Rank sentences by how near they are in meaning to a question, with all-MiniLM-L6-v2.

python rank_sentences.py ["a question of your own"]
"""

import sys
import time

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import epkit

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The central bank left interest rates unchanged.",
    "Knead the dough, let it rise for an hour, then put it in a hot oven.",
    "A patch kit will fix most punctures at the roadside.",
    "Sourdough needs nothing but flour, water and salt.",
    "The telescope found three new moons around Saturn.",
]


def embed(session: epkit.InferenceSession, tokenizer: CompiledTokenizer, text: str) -> np.ndarray:
    """The mean of the tokens' vectors, scaled to length 1."""
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    (tokens,) = session.run(None, feeds)
    mean = tokens[0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    question = sys.argv[1] if len(sys.argv) > 1 else "How do I bake bread?"
    settings = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    settings.padding = None
    tokenizer = settings.compile()
    session = epkit.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    start = time.perf_counter()
    asked, *answers = (embed(session, tokenizer, text) for text in [question, *SENTENCES])
    milliseconds = 1000 * (time.perf_counter() - start)

    print(f"{question}\n")
    for score, sentence in sorted(zip(answers @ asked, SENTENCES, strict=True), reverse=True):
        print(f"  {score:5.2f}  {sentence}")
    where = ", ".join(
        f"{count} nodes on {name}" for name, count in session.placement().counts().items()
    )
    print(f"\n{len(answers) + 1} sentences in {milliseconds:.0f} ms; {where}")


if __name__ == "__main__":
    main()
