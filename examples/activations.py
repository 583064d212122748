"""Fit every layer of a language model from hooks, check each fit, and run the model through them.

It needs `pip install torch transformers`, and downloads distilbert/distilgpt2 (350 MB).
"""

from pydoc_data.topics import topics  # Python's language reference: text that everybody has

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import gpupca

NAME, KEPT = "distilbert/distilgpt2", 512
torch.set_grad_enabled(False)
network, tokenizer = AutoModelForCausalLM.from_pretrained(NAME), AutoTokenizer.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token
blocks = network.transformer.h

paragraphs = [" ".join(text.split()) for page in topics.values() for text in page.split("\n\n")]
prose = list(dict.fromkeys(text for text in paragraphs if len(text) > 150 and ">>>" not in text))
*training, held_out = [
    tokenizer(prose[i:208:13], padding=True, truncation=True, max_length=64, return_tensors="pt")
    for i in range(13)
]


def run(module, batch, hook):
    """Call `hook(layer's number, its output)` after each block. What it returns goes on instead."""
    handles = [
        block.register_forward_hook(lambda _block, _input, output, i=i: hook(i, output))
        for i, block in enumerate(blocks)
    ]
    result = module(**batch)
    for handle in handles:
        handle.remove()
    return result


def perplexity(hook):
    labels = held_out.input_ids.masked_fill(held_out.attention_mask == 0, -100)
    return float(run(network, {**held_out, "labels": labels}, hook).loss.exp())


accumulators = [gpupca.Accumulator() for _ in blocks]
copies = [[] for _ in blocks]  # only for the check


def collect(i, hidden):
    accumulators[i].update(hidden, sample_weight=batch.attention_mask)
    copies[i].append(hidden[batch.attention_mask == 1])


for batch in training:
    run(network.transformer, batch, collect)

layers = []
print(f"{accumulators[0].n_samples} tokens\nlayer  variance kept  worst error in σ")
for i, accumulator in enumerate(accumulators):
    model, rows = accumulator.fit(KEPT), torch.cat(copies[i]).double()
    exact = torch.linalg.svdvals(rows - rows.mean(0))[:KEPT]
    error = (model.singular_values / exact - 1).abs().max()
    assert error < 1e-4
    print(f"{i:5}  {model.explained_variance_ratio.sum():13.2%}  {error:16.1e}")
    layers.append(model.to_torch())

before = perplexity(lambda i, hidden: hidden)
after = perplexity(lambda i, hidden: layers[i].inverse_transform(layers[i](hidden)))
print(f"held-out perplexity: {before:.1f}, and {after:.1f} through {KEPT} of 768 dimensions")
