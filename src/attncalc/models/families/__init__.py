"""The table of families. Each says which options its settings choose, and where its weights are."""

from pathlib import Path

from attncalc.engine.architecture import Architecture
from attncalc.messages import InputError
from attncalc.models.checkpoint import Settings
from attncalc.models.families import bert, gpt, llama, t5
from attncalc.models.families.family import Family
from attncalc.models.store import Store, read_json

FAMILIES = {
    "bert": bert.BERT,
    "distilbert": bert.DISTILBERT,
    "roberta": bert.ROBERTA,
    "xlm-roberta": bert.ROBERTA,
    "gpt2": gpt.GPT2,
    "gpt_neox": gpt.NEOX,
    "llama": llama.LLAMA,
    "mistral": llama.MISTRAL,
    "qwen2": llama.QWEN2,
    "qwen3": llama.QWEN3,
    "gemma2": llama.GEMMA2,
    "t5": t5.T5,
}


def family_of(settings: Settings) -> Family:
    kind = str(settings.values.get("model_type"))
    if kind not in FAMILIES:
        raise InputError("model.family", settings.place, kind=kind, known=", ".join(FAMILIES))
    for name in ("auto_map", "pruned_heads"):
        settings.require(name)
    settings.require("add_cross_attention", False)
    return FAMILIES[kind]


def described(name: str, files: list[Path]) -> tuple[Architecture, object]:
    """From `config.json` alone, with the type that its weights are stored in."""
    if name.lower().endswith(".json"):
        settings = Settings(read_json(Path(name)), name)
        files.append(Path(name))
    else:
        settings = Settings((store := Store(name)).config(), f"{name}/config.json")
        files += store.files
    # RoPE changes no count, so none of its settings is refused.
    settings.values |= {"rope_scaling": None, "rope_parameters": None}
    settings.values |= {"rotary_pct": 1, "partial_rotary_factor": 1}
    stored_as = settings.values.get("dtype") or settings.values.get("torch_dtype")
    return family_of(settings).architecture(settings), stored_as
