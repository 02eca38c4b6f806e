"""Trained and tiny random models held against transformers (eager, float32), within 1e-4."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from support import cli, close, shell
from tokenizers import Tokenizer, models, pre_tokenizers

TROPHY = "The trophy doesn't fit in the suitcase because it is too big."
BERT = "google-bert/bert-base-uncased"
WORDS = ["[UNK]", "the", "cat", "sat", "on", "mat"]
TEXT, IDS = "the cat sat on the mat", [1, 2, 3, 4, 1, 5]
SIZES = {"vocab_size": 6, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 4}


def attentions(name, ids):
    model = transformers.AutoModel.from_pretrained(
        name, attn_implementation="eager", dtype=torch.float32
    )
    with torch.no_grad():
        return torch.cat(model(torch.tensor([ids]), output_attentions=True).attentions).numpy()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (BERT, TROPHY),
        ("google-bert/bert-base-chinese", "奖杯没能塞进手提箱，因为它太大了。"),
        ("distilbert/distilgpt2", TROPHY + " 奖杯\n"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", TROPHY + " 2024"),
    ],
)
def test_every_layer_of_a_trained_model(name, text):
    expected = attentions(name, transformers.AutoTokenizer.from_pretrained(name)(text).input_ids)
    survey = cli("model", name, text, "--json").json
    close(survey["result"], expected, 1e-4)
    assert not {"Ġ", "\ufffd"} & set("".join(survey["tokens"]))
    layer = cli("model", name, text, "--layer", 3, "--dtype", "float32", "--json").json
    close(layer["result"], expected[2], 1e-4)


def test_it_finds_the_trophy():
    listing = cli("model", BERT, TROPHY, "--query", "it").prose
    assert "4 │ 11 │ attentions[3][10] │ trophy │ 0.8654" in listing
    assert "9 │ 11 │ attentions[8][10] │ trophy │ 0.7153" in listing
    ranked = cli("model", BERT, TROPHY, "--query", "it", "--key", "Trophy", "--json").json["heads"]
    assert [(head["layer"], head["head"]) for head in ranked[:2]] == [(4, 11), (9, 11)]


def test_the_working_of_a_real_head_is_short():
    shown = cli("model", BERT, TROPHY, "--layer", 4, "--head", 11, "--query", "it", "--explain")
    assert "+ … +" in shown.prose and "attentions[3][10]" in shown.prose and "0.8654" in shown.out
    assert len(shown.out.splitlines()) < 400


def test_a_cached_model_needs_no_network_and_no_pytorch():
    assert cli("model", "distilbert/distilgpt2", "a cat").status == 0
    line = "python -X importtime -m attncalc model distilbert/distilgpt2 'a cat' --layer 1"
    done = shell(line, HF_HUB_OFFLINE="1")
    assert done.status == 0 and " torch\n" not in done.err
    missing = shell("attncalc model nobody/no-such-model text", HF_HUB_OFFLINE="1")
    assert missing.status == 2 and "nobody/no-such-model" in missing.err


def checkpoint(folder, family, dtype=torch.float32, with_head=False, shard="1GB", **settings):
    torch.manual_seed(0)
    extra = {"n_inner": 24} if family == "gpt2" else {"intermediate_size": 24}
    config = transformers.AutoConfig.for_model(family, **{**SIZES, **extra, **settings})
    maker = (
        transformers.AutoModelForMaskedLM if family == "bert" else transformers.AutoModelForCausalLM
    )
    model = (
        (maker if with_head else transformers.AutoModel).from_config(config).requires_grad_(False)
    )
    for parameter in model.parameters():
        parameter.normal_(std=0.4)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def change_settings(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish")
HANDLED = [
    *((family, {}) for family in ("bert", "gpt2", "llama")),
    *((family, {"with_head": True, "shard": "8KB"}) for family in ("bert", "gpt2", "llama")),
    *(("bert", {"hidden_act": name}) for name in ACTIVATIONS),
    ("bert", {"is_decoder": True}),
    ("bert", {"is_decoder": True, "is_causal": False}),
    *((family, {"is_causal": False}) for family in ("gpt2", "llama")),
    ("bert", {"layer_norm_eps": 0.1}),
    ("bert", {"num_attention_heads": 1}),
    ("gpt2", {"scale_attn_weights": False}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("gpt2", {"reorder_and_upcast_attn": True}),
    ("gpt2", {"activation_function": "relu", "layer_norm_epsilon": 0.1}),
    ("gpt2", {"dtype": torch.float16}),
    ("llama", {"num_key_value_heads": 2, "dtype": torch.bfloat16}),
    ("llama", {"num_key_value_heads": 1, "head_dim": 6}),
    ("llama", {"attention_bias": True, "mlp_bias": True}),
    ("llama", {"rope_theta": 50.0, "rms_norm_eps": 0.1, "hidden_act": "gelu"}),
]


@pytest.mark.parametrize(("family", "settings"), HANDLED, ids=str)
def test_each_handled_setting(tmp_path, family, settings):
    checkpoint(tmp_path, family, **settings)
    close(cli("model", tmp_path, TEXT, "--json").json["result"], attentions(tmp_path, IDS), 1e-4)


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("bert", "model_type", "t5"),
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "hidden_act", "mish"),
        ("bert", "auto_map", {"AutoModel": "custom.Model"}),
        ("gpt2", "add_cross_attention", True),
        ("gpt2", "n_head", "four"),
        ("llama", "rope_scaling", {"rope_type": "llama3", "factor": 8}),
        ("llama", "rope_parameters", {"rope_type": "linear", "factor": 2, "rope_theta": 1e4}),
        ("llama", "partial_rotary_factor", 0.5),
        ("llama", "quantization_config", {"bits": 4}),
    ],
)
def test_other_settings_are_refused_by_name(tmp_path, family, name, value):
    change_settings(checkpoint(tmp_path, family), **{name: value})
    outcome = cli("model", tmp_path, TEXT)
    assert outcome.status == 2 and (value if name == "model_type" else name) in outcome.err


@pytest.mark.parametrize("scaling", [None, {"rope_type": "default"}, {"rope_theta": 7.0}])
def test_rope_scaling_beside_rope_parameters(tmp_path, scaling):
    change_settings(checkpoint(tmp_path, "llama", rope_theta=50.0), rope_scaling=scaling)
    close(cli("model", tmp_path, TEXT, "--json").json["result"], attentions(tmp_path, IDS), 1e-4)


def test_damage_and_length_get_clear_errors(tmp_path):
    checkpoint(tmp_path, "gpt2", n_positions=8)
    assert (
        "12 tokens, and the model's context holds 8" in cli("model", tmp_path, f"{TEXT} {TEXT}").err
    )
    change_settings(tmp_path, n_embd=32)
    assert "does not fit config.json" in cli("model", tmp_path, TEXT).err
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors is damaged" in cli("model", tmp_path, TEXT).err
    weights.rename(tmp_path / "pytorch_model.bin")
    assert "never loaded" in cli("model", tmp_path, TEXT).err


def test_later_layers_are_not_read(tmp_path):
    checkpoint(tmp_path, "llama", shard="4KB")
    shards = json.loads((tmp_path / "model.safetensors.index.json").read_text())["weight_map"]
    (tmp_path / shards["layers.2.mlp.up_proj.weight"]).unlink()
    assert cli("model", tmp_path, TEXT, "--layer", 1).status == 0


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_an_exported_head_and_the_json_reproduce_the_weights(folder, family):
    model = checkpoint(
        folder / "model", family, **{"num_key_value_heads": 2} if family == "llama" else {}
    )
    expected = attentions(model, IDS)[1, 2]
    saved = cli("model", model, TEXT, "--layer", 2, "--head", 3, "--export", "head.yaml", "--json")
    close(saved.json["steps"]["layer2.head3.weights"], expected, 1e-4)
    again = cli("run", "head.yaml", "--json").json
    close(again["steps"]["weights"], saved.json["result"])
    close(cli("mix", "--json", stdin=saved.out).json["result"], again["result"])


def test_a_problem_can_name_a_tensor(folder):
    save_file(
        {"x": torch.tensor([[1.5, -2.25]], dtype=torch.bfloat16), "y": torch.ones(1)},
        "t.safetensors",
    )
    worked = cli("run", "--json", stdin="x: {file: t.safetensors, key: x}").json
    assert worked["steps"]["x"] == [[1.5, -2.25]]


def test_measures_follow_their_definitions():
    from attncalc.models.sentences import Sentence
    from attncalc.models.specialities import measures, speciality

    sentence = Sentence(
        [0] * 5, ("[CLS]", "a", "b", "a", "[SEP]"), [True, False, False, False, True]
    )
    targets = ([0, 0, 1, 2, 3], [1, 2, 3, 4, 4], range(5), [4] * 5, [0, 3, 0, 1, 0])
    heads = np.array([*(np.eye(5)[list(keys)] for keys in targets), np.full((5, 5), 0.2)])
    measured = measures(heads, sentence, causal=False)
    close(measured.diagonal(), np.ones(6))
    expected = ["previous", "next", "itself", "first-or-separator", "repeated", "spread"]
    assert list(map(speciality, measured)) == expected
