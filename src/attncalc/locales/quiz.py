"""Exercises, worksheets and keys."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "title": ("{topic} (seed {seed}, no. {number})", "{topic}（种子 {seed}，第 {number} 题）"),
    "key": ("Key: {title}", "参考答案：{title}"),
    "topic-score": ("Scoring and scaling", "打分与缩放"),
    "topic-softmax": ("Scaling and softmax", "缩放与归一化"),
    "topic-mix": ("From queries to context", "从查询到上下文向量"),
    "topic-qkv": ("Queries, keys and values", "查询、键和值"),
    "topic-causal": ("Causal attention", "因果注意力"),
    "topic-multihead": ("Multi-head attention", "多头注意力"),
    "topic-rope": ("Rotary positions", "旋转位置编码"),
    "topic-grouped": ("Grouped-query attention", "分组查询注意力"),
    "topic-decode": ("Decoding against a cache", "带缓存的解码"),
    "task": (
        "Work each step. Each token is a row, and $d_k = {d_k}$. Carry at least {decimals} decimals.",
        "请逐步计算。每个词元占一行，$d_k = {d_k}$。至少保留 {decimals} 位小数。",
    ),
    "heads": (
        "There are {heads} heads. Each takes an equal run of the columns of $Q$, $K$ and $V$.",
        "一共有 {heads} 个头，依次平分 $Q$、$K$、$V$ 的各列。",
    ),
    "grouped": (
        "The columns of $Q$ are {heads} heads, and those of $K$ and $V$ are {kv_heads}. "
        "Neighbouring query heads share a key/value head.",
        "$Q$ 的各列分为 {heads} 个头，$K$ 和 $V$ 的各列分为 {kv_heads} 个头。相邻的查询头共用一个键值头。",
    ),
    "causal": (
        "Use a causal mask: a token sees itself and the tokens before it.",
        "使用因果掩码：每个词元只能看到自己和前面的词元。",
    ),
    "your-answers": ("Your answers", "作答"),
    "fill-in": (
        'Replace each "?" under answers with a number, carrying at least {decimals} decimals.',
        '请把 answers 下的每个 "?" 换成数，至少保留 {decimals} 位小数。',
    ),
    "then-check": (
        "Write -inf for a hidden score. Then mark your work: attncalc check FILE",
        "被遮住的分数写 -inf。然后批改：attncalc check 文件名",
    ),
    "how-to-answer": (
        "Type each row with spaces between its numbers, and `-inf` for a hidden score. An empty "
        "line skips a row; `q` ends the quiz.",
        "每行的数用空格分开，被遮住的分数写 `-inf`。直接回车跳过一行，输入 `q` 结束。",
    ),
    "again": ("Try this step once more.", "请把这一步再算一遍。"),
    "skipped": ("Skipped.", "已跳过。"),
    "score": ("Steps worked soundly: {sound} of {total}.", "共 {total} 步，做对了 {sound} 步。"),
    "no-draw": (
        "No good exercise came up. Try another `--seed`.",
        "没有抽到合适的题目，请换一个 `--seed`。",
    ),
    "folder": (
        "`--output` names a folder here, since an exercise is several files, and {path} looks like a "
        "file. For the problem file alone, redirect the output with `>`.",
        "一道练习包含多个文件，所以这里的 `--output` 应是文件夹，而 {path} 像是文件。只要题目文件，请用 `>` 重定向输出。",
    ),
    "exists": (
        "{path} exists and differs, so nothing was written. Choose another folder.",
        "{path} 已存在且内容不同，所以没有写入任何文件。请换一个文件夹。",
    ),
    "wrote": (
        "Exercises written to {path}: {count}. Their worksheets are in `worksheets`, their keys in `keys`.",
        "已在 {path} 写入 {count} 道练习。练习纸在 `worksheets` 里，参考答案在 `keys` 里。",
    ),
}
