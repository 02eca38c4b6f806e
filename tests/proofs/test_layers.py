"""Whole layers held against PyTorch's own, and parameter counts against `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from support import cli, close

import attncalc


def numbers(tensor):
    return tensor.detach().numpy()


def attention_keys(module):
    keys = {"heads": module.num_heads, "w_o": module.out_proj.weight, "b_o": module.out_proj.bias}
    keys |= dict(zip(("w_q", "w_k", "w_v"), module.in_proj_weight.chunk(3), strict=True))
    keys |= dict(zip(("b_q", "b_k", "b_v"), module.in_proj_bias.chunk(3), strict=True))
    return {name: value if name == "heads" else numbers(value) for name, value in keys.items()}


@pytest.mark.parametrize("seed", range(40))
def test_encoder_and_decoder_layers(seed):
    dice = np.random.default_rng(seed)
    torch.manual_seed(seed)
    heads, is_decoder, is_first = int(dice.integers(1, 4)), seed % 2, seed % 4 < 2
    width, activation = heads * int(dice.integers(2, 4)), str(dice.choice(["relu", "gelu"]))
    kind = torch.nn.TransformerDecoderLayer if is_decoder else torch.nn.TransformerEncoderLayer
    layer = kind(width, heads, 7, 0.0, activation, norm_first=is_first, dtype=torch.float64)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    x, memory = (torch.randn(int(dice.integers(1, 6)), width, dtype=torch.float64) for _ in "xm")
    norms = [layer.norm1, layer.norm2, *([layer.norm3] if is_decoder else [])]
    linears = {"1": layer.linear1, "2": layer.linear2}
    problem = {
        "layout": "out-in",
        "x": numbers(x),
        **attention_keys(layer.self_attn),
        "residual": True,
        "feed_forward": {
            "activation": activation,
            **{f"w_{n}": numbers(linear.weight) for n, linear in linears.items()},
            **{f"b_{n}": numbers(linear.bias) for n, linear in linears.items()},
        },
        "norm": {
            "place": "pre" if is_first else "post",
            "gamma": [numbers(norm.weight) for norm in norms],
            "beta": [numbers(norm.bias) for norm in norms],
        },
    }
    if is_decoder:
        problem |= {
            "causal": True,
            "memory": numbers(memory),
            "cross": attention_keys(layer.multihead_attn),
        }
        expected = layer(x, memory, torch.ones(len(x), len(x), dtype=torch.bool).triu(1))
    else:
        expected = layer(x)
    close(attncalc.run(problem).result, numbers(expected), 1e-10)
    counted = cli("cost", "--json", stdin=problem).json["parameters"]
    assert counted == sum(parameter.numel() for parameter in layer.parameters())


CONFIGS = [
    *((family, {}) for family in ("distilbert", "roberta", "xlm-roberta", "gpt_neox", "t5")),
    *((family, {}) for family in ("mistral", "qwen2", "qwen3", "gemma2")),
    ("t5", {"num_decoder_layers": 2, "feed_forward_proj": "gated-gelu"}),
    ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    ("bert", {}),
    ("gpt2", {}),
    (
        "gpt2",
        {"n_embd": 1600, "n_head": 25, "n_layer": 48, "n_inner": 100, "tie_word_embeddings": False},
    ),
    ("llama", {}),
    ("llama", {"num_key_value_heads": 8, "head_dim": 64, "attention_bias": True, "mlp_bias": True}),
    ("llama", {"tie_word_embeddings": True}),
]


@pytest.mark.parametrize(("family", "settings"), CONFIGS)
def test_parameter_counts(folder, family, settings):
    config = transformers.AutoConfig.for_model(family, **settings)
    config.save_pretrained(folder)
    kind = transformers.AutoModel if "bert" in family else transformers.AutoModelForCausalLM
    kind = transformers.AutoModelForSeq2SeqLM if family == "t5" else kind
    with torch.device("meta"):
        expected = kind.from_config(config).num_parameters()
    assert cli("cost", "--model", folder, "--json").json["parameters"] == expected
