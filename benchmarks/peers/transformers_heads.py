"""Where the third token looks in every head of a model: NAME TEXT [TARGET]."""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

name, text, *target = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=True)
model = AutoModel.from_pretrained(
    name, attn_implementation="eager", dtype=torch.float32, local_files_only=True
)
inputs = tokenizer(text, return_tensors="pt")
if target:
    inputs["decoder_input_ids"] = torch.tensor([[0, *tokenizer(*target).input_ids[:-1]]])
with torch.no_grad():
    layers = model(**inputs, output_attentions=True)["cross_attentions" if target else "attentions"]
print(torch.cat(layers)[:, :, 2].max(dim=-1))
