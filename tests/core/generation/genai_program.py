"""A program for onnxruntime-genai, which knows nothing of epkit. It prints what it saw, as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai as og
import psutil

og.disable_telemetry_events()
config = og.Config(sys.argv[1])
config.clear_providers()
config.overlay('{"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}')
model = og.Model(config)
tokenizer = og.Tokenizer(model)
(END,) = tokenizer.eos_token_ids


def new_generator(**search):
    params = og.GeneratorParams(model)
    params.set_search_options(do_sample=False, **search)
    return og.Generator(model, params)


def write(generator, most):
    stream, text = tokenizer.create_stream(), ""
    for _ in range(most):
        generator.generate_next_token()
        if generator.is_done():
            break
        text += stream.decode(generator.get_next_tokens()[0])
    return [text, generator.is_done(), generator.get_sequence(0).tolist()]


def favour_the_end(generator, row=0):
    logits = generator.get_logits()
    logits[row, 0, END] = 1000
    generator.set_logits(logits)


def chat():
    generator = new_generator(max_length=400)
    for question in ("What is the capital of Perú?", "And of France?", "Thank you."):
        messages = json.dumps([{"role": "user", "content": question}])
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        generator.append_tokens(tokenizer.encode(prompt))
        yield prompt, write(generator, 20)
        # Unless a turn ends, the real library's next logits are not the model's for its sequence.
        if not generator.is_done():
            favour_the_end(generator)
            generator.generate_next_token()
    generator.rewind_to(15)
    generator.append_tokens(tokenizer.encode(" Or not"))
    yield write(generator, 8)
    favour_the_end(generator)
    yield write(generator, 8), generator.get_next_tokens().tolist()
    generator.append_tokens(tokenizer.encode("Go on"))
    yield write(generator, 8)


def limits():
    generator = new_generator(max_length=20, min_length=15, repetition_penalty=1.5)
    generator.append_tokens(tokenizer.encode("One, two"))
    favour_the_end(generator)
    yield write(generator, 30)
    try:
        generator.append_tokens([5] * 20)
    except RuntimeError:
        yield "too long"


def batch():
    yield tokenizer.encode_batch(["a b c", "d"]).as_numpy().tolist()
    generator = new_generator(max_length=10, batch_size=2)
    generator.append_tokens(tokenizer.encode_batch(["a b", "c d"]))
    favour_the_end(generator, 1)
    while not generator.is_done():
        generator.generate_next_token()
        yield generator.get_next_tokens().tolist()
    sequences = np.array([generator.get_sequence(row) for row in range(2)])
    yield sequences.tolist(), tokenizer.decode_batch(og.Tensor(sequences))


seen = {part.__name__: list(part()) for part in (chat, limits, batch)}
seen["facts"] = [model.type, model.device_type, tokenizer.bos_token_id, tokenizer.pad_token_id]
libraries = [Path(part.path).name for part in psutil.Process().memory_maps()]
print(json.dumps([seen, any("onnxruntime" in name for name in libraries)]))
