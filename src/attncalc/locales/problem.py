"""Keys and shapes that do not go together."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "no-start": (
        "There is nothing to start from. Give `x`, or `q` and `k`, or `scores`, or `weights`.",
        "没有计算的起点。请给出 `x`，或 `q` 和 `k`，或 `scores`，或 `weights`。",
    ),
    "needs": (
        "`{key}` needs `{needed}`, which is missing.",
        "`{key}` 需要 `{needed}`，但文件里没有。",
    ),
    "clash": (
        "`{key}` and `{other}` contradict each other. Keep one of them.",
        "`{key}` 和 `{other}` 互相矛盾，请只保留一个。",
    ),
    "clash-x-fix": (
        "To start from `scores` or `weights` and mix these vectors, call them `v`.",
        "若要从 `scores` 或 `weights` 开始并混合这些向量，请把它们写成 `v`。",
    ),
    "unused": (
        "Nothing would use `{key}`, because the problem starts from `{start}`.",
        "题目从 `{start}` 开始，所以用不到 `{key}`。",
    ),
    "idle-offset": (
        "Nothing would use `offset`: it goes with `causal`, `window`, RoPE or ALiBi.",
        "用不到 `offset`：它要与 `causal`、`window`、RoPE 或 ALiBi 一起使用。",
    ),
    "idle-base": (
        "Nothing would use `position_base`: it goes with sinusoidal or RoPE `positions`.",
        "用不到 `position_base`：它要与正弦或 RoPE 的 `positions` 一起使用。",
    ),
    "weight-rows": (
        "`{key}` is {shape}, but `{source}` is {other}, so `{key}` needs {width} rows.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}，所以 `{key}` 应有 {width} 行。",
    ),
    "weight-columns": (
        "`{key}` is {shape}, but `{source}` is {other}, so `{key}` needs {width} columns.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}，所以 `{key}` 应有 {width} 列。",
    ),
    "misfit-length": (
        "`{key}` has size {shape}, but `{source}` is {other}, so it must be a list of {width}.",
        "`{key}` 的大小是 {shape}，而 `{source}` 是 {other}，所以它应是长度为 {width} 的列表。",
    ),
    "misfit-mask": (
        "`{key}` is {shape}, but `{source}` is {other}. Give that shape, or one list of {width}.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}。请给出同样的形状，或一个长度为 {width} 的列表。",
    ),
    "misfit-keys": (
        "`{key}` is {shape}, but `{source}` is {other}: keys must be as wide as queries ({width}).",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}：键的维度必须与查询相同（{width}）。",
    ),
    "misfit-grouped": (
        "`{key}` is {shape}, but `{source}` is {other}: each of the `kv_heads` must be as wide as "
        "each of the `heads`.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}：每个键头（`kv_heads`）的维度必须与每个查询头（`heads`）相同。",
    ),
    "misfit-values": (
        "`{key}` is {shape}, but `{source}` is {other}: each of the {width} keys needs one value.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}：{width} 个键各需要一个值向量。",
    ),
    "misfit-same": (
        "`{key}` is {shape}, but `{source}` is {other}, and they must be alike to be added.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}，形状相同才能相加。",
    ),
    "misfit-residual": (
        "`{key}` adds a result of {shape} to `{source}`, which is {other}. They must be alike.",
        "`{key}` 要把 {shape} 的结果加到 {other} 的 `{source}` 上，二者形状必须相同。",
    ),
    "misfit-layers": (
        "`{key}` is {shape}, but `{source}` is {other}, so the same weights cannot serve again.",
        "`{key}` 是 {shape}，而 `{source}` 是 {other}，所以无法再次使用同一组权重参数。",
    ),
    "other-layout": ("These shapes fit `layout: {layout}`.", "这些形状符合 `layout: {layout}`。"),
    "split": (
        "`{source}` is {other}, and its width of {width} does not split into {heads} equal heads.",
        "`{source}` 是 {other}，维度 {width} 无法平分给 {heads} 个头。",
    ),
    "kv-heads": (
        "`kv_heads` is {kv_heads}, which does not divide the {heads} `heads`.",
        "`kv_heads` 是 {kv_heads}，不能整除 `heads`（{heads}）。",
    ),
    "heads-listed": (
        "The file lists the weights of {count} heads, so `--heads` cannot change their number.",
        "文件逐个列出了 {count} 个头的权重参数，所以 `--heads` 不能改变头数。",
    ),
    "head-count": (
        "`{key}` holds {count} matrices, but the number of heads is {heads}.",
        "`{key}` 里有 {count} 个矩阵，但头数是 {heads}。",
    ),
    "unequal-heads": (
        "`{key}` needs heads whose queries are all equally wide.",
        "使用 `{key}` 时，各个头的查询维度必须相同。",
    ),
    "too-many-heads": (
        "The layers have too many heads in all: the limit is {limit}.",
        "各层的头数之和太大：上限是 {limit}。",
    ),
    "init-size": (
        "These weights would be too large: the limit is {limit} numbers.",
        "这些权重参数太大：上限是 {limit} 个数。",
    ),
    "rope-odd": (
        "RoPE turns pairs of numbers, but a head's width is {width}, which is odd.",
        "RoPE 要成对旋转，但每个头的维度是奇数 {width}。",
    ),
    "token-count": (
        "The number of `{key}` is {count}, but `{source}` is {shape} and needs {rows}.",
        "`{key}` 有 {count} 个，而 `{source}` 是 {shape}，需要 {rows} 个。",
    ),
    "comma-tokens": (
        "The commas are part of these tokens. For a list, put it in brackets.",
        "逗号成了词元的一部分。若要写列表，请加上方括号。",
    ),
    "list-fix": (
        "Part the tokens with spaces, or write a list in brackets.",
        "请用空格分隔词元，或写成带方括号的列表。",
    ),
    "key-labels-fix": (
        "`tokens` labels the queries. To label the keys, use `memory_tokens`.",
        "`tokens` 是查询的标签。键的标签请用 `memory_tokens`。",
    ),
    "no-vector": (
        "`{key}` has no vector for the token `{token}`.",
        "`{key}` 里没有词元 `{token}` 的向量。",
    ),
    "label-order": (
        "The labels of `{key}` repeat, and are not in the order of the tokens.",
        "`{key}` 的标签有重复，而且顺序与词元不一致。",
    ),
    "batch": (
        "`{key}` is {shape}: a batch of {size}. Choose one item with `--batch N`.",
        "`{key}` 是 {shape}，即大小为 {size} 的批次。请用 `--batch N` 选择一项。",
    ),
    "batch-range": (
        "`--batch` is {batch}, but the batch's size is {size}.",
        "`--batch` 是 {batch}，但批次的大小是 {size}。",
    ),
    "batch-sizes": (
        "`{key}` is a batch of {size}, but another input is a batch of {other}.",
        "`{key}` 的批次大小是 {size}，另一个输入却是 {other}。",
    ),
    "batch-or-heads": (
        "`{key}` is ambiguous: its {size} matrices may be for the heads or for the batch. Give it "
        "four axes: batch, head, query, key.",
        "`{key}` 有歧义：{size} 个矩阵可能对应各个头，也可能对应批次。请给出四个轴：批次、头、查询、键。",
    ),
    "too-many-axes": (
        "`{key}` still has the shape {shape} within its batch. Put heads side by side in one "
        "matrix, and set `heads`.",
        "`{key}` 在批次之内的形状仍是 {shape}。请把各个头并排放进一个矩阵，并设置 `heads`。",
    ),
    "which-mask": (
        "`mask` is ambiguous: libraries disagree on what 1 means. Call it `keep` if 1 or true "
        "keeps a key, `hide` if it hides one, or `score_bias` if it is added.",
        "`mask` 有歧义：各个库对 1 的含义不一致。1 或 true 表示保留请写 `keep`，表示遮住请写 `hide`，"
        "要加到分数上请写 `score_bias`。",
    ),
    "which-offset": (
        "`{key}` needs an `offset`, since the numbers of queries ({queries}) and keys ({keys}) "
        "differ. Use `offset: 0` to align their starts, as PyTorch does, or `offset: {last}` to "
        "align their ends, as in decoding.",
        "查询（{queries} 个）与键（{keys} 个）数目不同，所以 `{key}` 需要 `offset`。"
        "`offset: 0` 对齐开头（PyTorch 的做法），`offset: {last}` 对齐末尾（解码时的做法）。",
    ),
    "offset-zero": (
        "The numbers of queries ({queries}) and keys ({keys}) differ, and the first query is taken "
        "to stand at the first key. For decoding, set `offset: {last}`.",
        "查询（{queries} 个）与键（{keys} 个）数目不同，现按第一个查询与第一个键同位置计算。解码时请设 `offset: {last}`。",
    ),
    "window-right": (
        "`right` has no effect, since `causal` hides all later keys.",
        "`causal` 已遮住后面所有的键，所以 `right` 不起作用。",
    ),
    "scale-word": (
        "`scale` is a number, `auto` or `none`, not `{text}`.",
        "`scale` 只能是数、`auto` 或 `none`，不能是 `{text}`。",
    ),
    "scale-divisor": (
        "`scale: {text}` multiplies the scores, and d_k is {d_k}. To divide, write `scale: 1/{text}`.",
        "`scale: {text}` 是乘在分数上的，而 d_k 是 {d_k}。若要相除，请写 `scale: 1/{text}`。",
    ),
    "scale-sign": (
        "`scale: {text}` erases or reverses the scores. For no scaling, write `scale: none`.",
        "`scale: {text}` 会抹掉或颠倒分数。不缩放请写 `scale: none`。",
    ),
    "bias-of-flags": (
        "`score_bias` holds only 0 and 1, and is added to the scores. For a mask, use `keep` or `hide`.",
        "`score_bias` 里只有 0 和 1，它会被加到分数上。若是掩码，请用 `keep` 或 `hide`。",
    ),
    "weights-sum": (
        "Row {row} of `weights` sums to {total}, not 1. Raw scores go under `scores`.",
        "`weights` 第 {row} 行之和是 {total}，不是 1。原始分数应写在 `scores` 下。",
    ),
    "dropout-p": (
        "`p` must be at least 0 and below 1, not {text}.",
        "`p` 必须不小于 0 且小于 1，不能是 {text}。",
    ),
    "dropout-source": (
        "`dropout` needs either `keep` or `seed`, and not both.",
        "`dropout` 需要 `keep` 或 `seed`，且只能有其中一个。",
    ),
    "weights-sum-column": (
        "Column {row} of `weights` sums to {total}, not 1. Raw scores go under `scores`.",
        "`weights` 第 {row} 列之和是 {total}，不是 1。原始分数应写在 `scores` 下。",
    ),
}
