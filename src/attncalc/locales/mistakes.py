"""Each known mistake in a sentence, by its id. None gives a number away."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "no-scale": ("The scores were not scaled before the softmax.", "做 softmax 之前没有缩放分数。"),
    "scale-no-root": (
        "The scores were divided by $d_k$, not by $√d_k$.",
        "分数除以了 $d_k$，而不是 $√d_k$。",
    ),
    "scale-by-d-model": (
        "The scores were divided by the root of the model's width, not of one head's keys.",
        "分数除以了模型维度的平方根，而不是一个头的键维度的平方根。",
    ),
    "scale-multiplied": (
        "The scores were multiplied by $√d_k$, not divided.",
        "分数乘以了 $√d_k$，而不是除以它。",
    ),
    "scaled-anyway": (
        "The scores were divided by $√d_k$, but this problem does not scale them.",
        "分数除以了 $√d_k$，但这道题不做缩放。",
    ),
    "no-temperature": ("The scores were not divided by the temperature.", "分数没有除以温度。"),
    "softmax-wrong-axis": (
        "The softmax ran over the queries. It must run over the keys of each query.",
        "softmax 的方向反了：应当对每个查询的所有键做归一化。",
    ),
    "divide-by-sum": (
        "The scores were divided by their sum, with no exponentials.",
        "分数直接除以了总和，没有先取指数。",
    ),
    "no-softmax": (
        "The scores were used as weights, with no softmax.",
        "把分数直接当成了注意力权重，没有做 softmax。",
    ),
    "scores-transposed": (
        "Queries and keys changed places in the scores.",
        "打分时把查询和键的位置弄反了。",
    ),
    "projection-transposed": (
        "A weight parameter was used transposed. Check the problem's layout.",
        "权重参数被转置后使用了。请核对题目的矩阵排布方式。",
    ),
    "mixed-x": (
        "The token vectors $X$ were mixed, not the values $V$.",
        "加权混合的是词元向量 $X$，而不是值 $V$。",
    ),
    "mixed-k": (
        "The keys $K$ were mixed, not the values $V$.",
        "加权混合的是键 $K$，而不是值 $V$。",
    ),
    "mask-skipped": ("The mask was left out.", "漏掉了掩码。"),
    "mask-inverted": ("The mask was the wrong way round.", "掩码弄反了。"),
    "mask-with-zero": (
        "Hidden scores were set to 0, not $-∞$, so they still got a share.",
        "被遮住的分数设成了 0 而不是 $-∞$，所以仍然分到了注意力权重。",
    ),
    "mask-after-softmax": (
        "Hidden weights were set to 0 after the softmax, and the rest were not renormalised.",
        "在 softmax 之后才把被遮住的注意力权重置 0，又没有重新归一化。",
    ),
    "heads-reshaped": (
        "The heads were split or joined by a reshape with no transpose, which mixes up tokens.",
        "拆分或拼接多头时只做了 reshape 而没有转置，把不同词元的数混在了一起。",
    ),
    "heads-averaged": (
        "The heads were averaged, not concatenated.",
        "对多头取了平均，而不是拼接。",
    ),
    "no-output-projection": ("The output projection $W_O$ was left out.", "漏掉了输出投影 $W_O$。"),
    "rope-pairing": (
        "RoPE paired the numbers the other way: halves against neighbours.",
        "RoPE 的配对方式弄错了：“前后两半配对”与“相邻配对”混淆了。",
    ),
    "kv-head-order": (
        "The heads took the key/value heads in turn (1, 2, 1, 2), not in groups (1, 1, 2, 2).",
        "各个头轮流使用了键值头（1、2、1、2），而不是分组使用（1、1、2、2）。",
    ),
    "causal-offset": (
        "The causal mask was aligned with the other end of the keys.",
        "因果掩码对齐到了键的另一端。",
    ),
    "rounding": (
        "Values were cut off or rounded too coarsely. Carry at least two decimals.",
        "数值被截断或舍入得太粗。请至少保留两位小数。",
    ),
}
