"""sentence-transformers exports, quantizes and optimizes a model into the second argument."""

import sys

import onnx
from results import save
from sentence_transformers import (
    SentenceTransformer,
    export_dynamic_quantized_onnx_model,
    export_optimized_onnx_model,
)

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Tea.", "The ferry leaves at dawn.", "A longer text about rivers and bridges. " * 9]
FOLDER = sys.argv[2]


def embeddings(file):
    where = {"file_name": f"onnx/{file}"}
    return SentenceTransformer(FOLDER, backend="onnx", model_kwargs=where).encode(TEXTS)


def operators(file):
    return sorted(node.op_type for node in onnx.load(f"{FOLDER}/onnx/{file}").graph.node)


model = SentenceTransformer(NAME, backend="onnx", model_kwargs={"export": True})
model.save_pretrained(FOLDER)
export_dynamic_quantized_onnx_model(model, "avx2", FOLDER, file_suffix="int8")
export_optimized_onnx_model(model, "O2", FOLDER, file_suffix="fused")
save(
    original=model.encode(TEXTS),
    quantized=embeddings("model_int8.onnx"),
    optimized=embeddings("model_fused.onnx"),
    quantized_operators=operators("model_int8.onnx"),
    optimized_operators=operators("model_fused.onnx"),
)
