"""Trained models: their errors and their surveys."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "extra": (
        'This needs {name}, from the `models` extra. Install it in the project\'s folder with `pip install ".[models]"`, or anywhere with `pip install huggingface_hub "tokenizers<0.24" safetensors`.',
        '这需要可选组件 `models` 中的 {name}。可在项目文件夹中运行 `pip install ".[models]"`，或在任何地方运行 `pip install huggingface_hub "tokenizers<0.24" safetensors`。',
    ),
    "no-folder": (
        "`{name}` is neither a folder nor a hub name such as `distilbert/distilgpt2`.",
        "`{name}` 既不是文件夹，也不是 `distilbert/distilgpt2` 这样的模型名称。",
    ),
    "unknown": (
        "The model `{name}` was not found, as a folder or on the hub.",
        "找不到模型 `{name}`：既没有这个文件夹，模型库里也没有。",
    ),
    "gated": (
        "`{name}` is gated. Accept its terms on the hub, and log in with `hf auth login`.",
        "`{name}` 需要授权。请在模型库接受条款，并用 `hf auth login` 登录。",
    ),
    "unreachable": (
        "The model `{name}` was not found: its {file} is not in the cache, and the hub did not "
        "supply it. Check the name and the connection.",
        "找不到模型 `{name}`：缓存里没有它的 {file}，也无法从模型库获取。请检查名称和网络。",
    ),
    "download": ("Could not download `{name}`: {cause}", "无法下载 `{name}`：{cause}"),
    "no-file": ("`{name}` has no {file}.", "`{name}` 里没有 {file}。"),
    "no-weights": (
        "`{name}` has no model.safetensors. Pickled weights (.bin, .pt) are never loaded.",
        "`{name}` 里没有 model.safetensors。本程序从不加载 pickle 格式的权重参数（.bin、.pt）。",
    ),
    "no-tensor": ("`{name}` lacks the tensor `{tensor}`.", "`{name}` 缺少张量 `{tensor}`。"),
    "tensor-shape": (
        "The tensor `{tensor}` is {shape}, which does not fit config.json.",
        "张量 `{tensor}` 是 {shape}，与 config.json 不符。",
    ),
    "family": (
        "Models of the type `{kind}` are not handled. These are: {known}.",
        "不支持 `{kind}` 类型的模型。支持的有：{known}。",
    ),
    "setting": (
        "The setting `{name}` is {value}, which is not handled. It is refused, not approximated.",
        "不支持设置 `{name}` 取 {value}。本程序不做近似计算。",
    ),
    "later-key": (
        "This model is causal: `{query}` cannot see `{key}`, which comes later. Swap them.",
        "这是因果模型：`{query}` 看不到后面的 `{key}`。请把二者对调。",
    ),
    "no-text": ("The text is empty.", "文本是空的。"),
    "untokenizable": (
        "The tokenizer cannot read the text: {cause}",
        "分词器无法处理这段文本：{cause}",
    ),
    "too-long": (
        "The text is too long: it has {count} tokens, and the model's context holds {limit}.",
        "文本太长：共有 {count} 个词元，而模型的上下文长度是 {limit}。",
    ),
    "tokens": ("Tokens: {tokens}", "词元：{tokens}"),
    "layer": ("Layer", "层"),
    "head": ("Head", "头"),
    "layer-head": ("Layer {layer}, head {head}", "第 {layer} 层第 {head} 个头"),
    "layer-by-head": ("Layer \\ head", "层 \\ 头"),
    "index": ("Library index", "库中的下标"),
    "looks-at": ("Looks at", "关注"),
    "weight": ("Weight", "注意力权重"),
    "habit": ("Speciality", "专长"),
    "measure": ("Measure", "指标"),
    "specialities": ("What each head specialises in, on this text", "各个头在这段文本上的专长"),
    "clearest": ("The clearest heads", "最典型的头"),
    "previous": ("previous token", "前一个词元"),
    "next": ("next token", "后一个词元"),
    "itself": ("itself", "自身"),
    "first-or-separator": ("first or separator", "首词元或分隔符"),
    "repeated": ("repeated word", "重复的词"),
    "spread": ("spread out", "分散"),
    "legend": ("{letter}: {meaning} ({count})", "{letter}：{meaning}（{count} 个头）"),
    "measure-previous": (
        "mean weight on the previous token is 0.5 or more",
        "对前一个词元的平均注意力权重不低于 0.5",
    ),
    "measure-next": ("the same for the next token", "对后一个词元，标准同上"),
    "measure-itself": ("the same for the token itself", "对自身，标准同上"),
    "measure-first-or-separator": (
        "the same for the first token and separators",
        "对首词元和分隔符，标准同上",
    ),
    "measure-repeated": (
        "the same for other places of a repeated word",
        "对同一个词的其他位置，标准同上",
    ),
    "measure-spread": (
        "spread out: entropy is 0.9 or more of its maximum",
        "分散：熵不低于最大值的 0.9",
    ),
    "where": ("Where {token} looks", "{token} 关注哪里"),
    "where-note": (
        "Of {total} heads, these give {share} or more to one other word (or are the strongest {least}). "
        "The first token and separators do not count. `--full` lists all.",
        "在 {total} 个头中，这些头给另一个词的注意力权重不低于 {share}（或是最强的 {least} 个）。"
        "首词元和分隔符不计。`--full` 可列出全部。",
    ),
    "link": (
        "Heads by the weight of {token} on {key}",
        "按 {token} 对 {key} 的注意力权重给各个头排序",
    ),
    "link-note": (
        "The strongest {count} of {total} heads. `--full` lists all.",
        "{total} 个头中最强的 {count} 个。`--full` 可列出全部。",
    ),
    "next-query": (
        "Follow one token with `--query`, or open a `--layer`.",
        "可用 `--query` 跟踪一个词元，或用 `--layer` 查看一层。",
    ),
    "next-head": (
        "See a head's arithmetic with `--layer {layer} --head {head} --explain`.",
        "用 `--layer {layer} --head {head} --explain` 可查看一个头的演算。",
    ),
    "no-tokenizer-config": (
        "The hub did not supply the tokenizer_config.json of `{name}`. If it has one, the tokens may differ from those of `transformers`.",
        "无法从模型库获取 `{name}` 的 tokenizer_config.json。如果模型有这个文件，分词结果可能与 `transformers` 不同。",
    ),
    "tokenizer-class": (
        "The `tokenizer_class` {name} is not handled, so tokenizer.json is used as it stands. The tokens may differ from those of `transformers`.",
        "不支持 `tokenizer_class` {name}，因此直接使用 tokenizer.json。分词结果可能与 `transformers` 不同。",
    ),
}
