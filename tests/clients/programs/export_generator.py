"""optimum exports a language model into the folder that the second argument names."""

import sys

from optimum.onnxruntime import ORTModelForCausalLM
from results import save
from transformers import AutoTokenizer

NAME = "distilbert/distilgpt2"

ORTModelForCausalLM.from_pretrained(NAME, export=True).save_pretrained(sys.argv[2])
AutoTokenizer.from_pretrained(NAME).save_pretrained(sys.argv[2])
save()
