"""Where the third token looks in every head of a model: NAME TEXT."""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

name, text = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=True)
model = AutoModel.from_pretrained(
    name, attn_implementation="eager", dtype=torch.float32, local_files_only=True
)
with torch.no_grad():
    layers = model(**tokenizer(text, return_tensors="pt"), output_attentions=True).attentions
print(torch.cat(layers)[:, :, 2].max(dim=-1))
