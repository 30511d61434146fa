"""optimum continues a padded batch of prompts: greedily, with beams, and through an IOBinding."""

import sys

from optimum.onnxruntime import ORTModelForCausalLM
from results import save
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[2], padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
texts = ["The old lighthouse", "To make a good soup, you need"]
prompts = tokenizer(texts, padding=True, return_tensors="pt")
model = ORTModelForCausalLM.from_pretrained(sys.argv[2])


def generate(**settings):
    tokens = model.generate(**prompts, min_new_tokens=16, max_new_tokens=16, **settings)
    return tokens.numpy()


greedy, beams = generate(), generate(num_beams=2)
model.use_io_binding = True
continued = tokenizer.batch_decode(greedy[:, -16:], clean_up_tokenization_spaces=False)
save(texts=texts, continued=continued, greedy=greedy, beams=beams, bound=generate())
