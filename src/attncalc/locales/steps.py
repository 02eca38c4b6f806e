"""The notes around the steps' tables."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "exponentials": ("Exponentials", "指数"),
    "weighted": ("Weighted values for {token}", "{token} 的加权值向量"),
    "row": ("row", "行"),
    "column": ("column", "列"),
    "space": (" ", ""),
    "sum": ("sum", "和"),
    "all-alike": ("all alike", "全部相同"),
    "nothing": ("nothing", "无"),
    "head": ("Head {head} of {heads}", "第 {head} 个头（共 {heads} 个）"),
    "all-heads": ("All heads together", "多头合并"),
    "layer": ("Layer {layer}", "第 {layer} 层"),
    "layer-part": ("Layer {layer}: {part}", "第 {layer} 层：{part}"),
    "within": ("{section}: {name}", "{section}：{name}"),
    "compare": ("Compare: {title}", "对比：{title}"),
    "parameter": ("Weight parameter {name} ({shape}):", "权重参数 {name}（{shape}）："),
    "by-hand": (
        "By hand: every product, quotient, root and exponential is rounded half up to {decimals} "
        "decimals and carried forward.",
        "笔算：每个积、商、根和指数都四舍五入到 {decimals} 位小数，再代入下一步。",
    ),
    "scale-root": ("Scale: divide by {root}.", "缩放：除以 {root}。"),
    "as-given": ("As given, {setting}.", "按题目所给，{setting}。"),
    "unscaled-none": (
        "The scores are not scaled (`scale: none`).",
        "分数不缩放（`scale: none`）。",
    ),
    "unscaled-additive": (
        "The scale is 1: additive scores are not scaled.",
        "缩放系数为 1：加性打分不缩放。",
    ),
    "unscaled-bare-scores": (
        "The scale is 1: the scores came with no `d_k`.",
        "缩放系数为 1：给出的分数没有附带 `d_k`。",
    ),
    "unscaled-bare-x": (
        "The scale is 1: attention with no weight parameters is not scaled.",
        "缩放系数为 1：不带权重参数的注意力不缩放。",
    ),
    "no-projections": (
        "There are no weight parameters, so $Q = K = V = {source}$.",
        "没有权重参数，所以 $Q = K = V = {source}$。",
    ),
    "shifted": (
        "Where a {row}'s exponentials would be too large or too small to write, its largest score "
        "is subtracted first. The weights stay the same.",
        "若某一{row}的指数太大或太小而写不出来，就先减去该{row}的最大分数。注意力权重不变。",
    ),
    "tiny": (
        "Some of these numbers show as 0 but are not. `--decimals` shows more digits.",
        "其中有些数显示为 0，其实不是。用 `--decimals` 可显示更多位。",
    ),
    "tiles-dropout": (
        "Dropout acts on the terms of $o$, and leaves $l$ alone.",
        "随机失活只作用于 $o$ 的各项，不影响 $l$。",
    ),
    "hidden-legend": (
        "A cell with no number is hidden by the mask: its weight is exactly 0.",
        "没有数字的格子被掩码遮住，其注意力权重恰好为 0。",
    ),
    "saturated": (
        "Saturated for {tokens}: one weight is above {limit}, so the softmax's gradient all but "
        "vanishes and training could barely move it.",
        "{tokens} 已饱和：有一个注意力权重大于 {limit}，softmax 的梯度几乎消失，训练很难再改变它。",
    ),
    "strongest-weights": ("Who attends most to whom: {links}", "谁最关注谁：{links}"),
    "strongest-weights-head": (
        "Head {head} attends most: {links}",
        "第 {head} 个头最关注：{links}",
    ),
    "strongest-scores": ("Highest scores: {links}", "最高分：{links}"),
    "strongest-scores-head": (
        "Highest scores of head {head}: {links}",
        "第 {head} 个头的最高分：{links}",
    ),
    "corners": (
        "Only the corners of {shape} are shown; the rest is left out. Minimum {least}, mean {mean}, "
        "maximum {most}. For all of it use `--full`, `--json` or `--output steps.npz`.",
        "{shape} 的矩阵只显示四角，其余省略。最小值 {least}，平均值 {mean}，最大值 {most}。"
        "要看全部，请用 `--full`、`--json` 或 `--output steps.npz`。",
    ),
    "left-out": (
        "The {shape} matrices ({steps}) are left out: they were worked in tiles and never held. "
        "See one token's row with `--query`, or one matrix with `--step`.",
        "{shape} 的矩阵（{steps}）已省略：它们是分块计算的，从未完整存下。可用 `--query` 看一个词元，或用 `--step` 看一个矩阵。",
    ),
    "point-at-a-cell": (
        "Point at a cell, or reach it with Tab and the arrow keys, to see its arithmetic.",
        "把鼠标移到格子上，或用 Tab 和方向键选中它，即可看到算式。",
    ),
    "tiles": ("The same, in tiles of {size}", "分块再算一遍（每块 {size} 个）"),
    "tiles-how": (
        "Each query keeps a running maximum $m$, a running sum $l$ of $e^(s - m)$, and a running "
        "result $o$ of $e^(s - m)×v$. When a block raises the maximum, $l$ and $o$ are rescaled by "
        "$r = e^(m_old - m)$. Only one block of scores exists at a time.",
        "每个查询只保留三样东西：当前最大值 $m$，$e^(s - m)$ 的累计和 $l$，以及 $e^(s - m)×v$ 的累计结果 $o$。"
        "某一块抬高了最大值时，就把 $l$ 和 $o$ 乘以 $r = e^(m_old - m)$ 重新缩放。任何时刻都只存在一块分数。",
    ),
    "tile": ("Block: queries {queries}; keys {keys}", "分块：查询 {queries}；键 {keys}"),
    "tile-skipped": (
        "The mask hides the whole block, so it is skipped.",
        "整块都被掩码遮住，直接跳过。",
    ),
    "tile-max": ("max m", "最大值 m"),
    "tile-rescale": ("rescale r", "缩放 r"),
    "tile-sum": ("sum l", "累计和 l"),
    "tile-result": ("Result for {queries}", "{queries} 的结果"),
    "traffic": (
        "Memory traffic: {stored} numbers are read or written when the scores and weights are "
        "stored, and {tiled} in tiles. That saves {saved} ({share}).",
        "内存读写量：存下分数和注意力权重要读写 {stored} 个数，分块只需 {tiled} 个，节省 {saved} 个（{share}）。",
    ),
    "traffic-lost": (
        "Memory traffic: {stored} numbers are read or written when the scores and weights are "
        "stored, and {tiled} in tiles. Tiles this small save none, as the keys and values are read "
        "again for each block of queries.",
        "内存读写量：存下分数和注意力权重要读写 {stored} 个数，分块要 {tiled} 个。"
        "块这么小时并不节省，因为每块查询都要重读键和值。",
    ),
}
