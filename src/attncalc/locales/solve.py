"""What can go wrong with a request, or in the arithmetic."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "overflow": (
        "Overflow at the step `{step}`, for token {row}: a number is too large for {dtype}.",
        "步骤 `{step}` 在第 {row} 个词元处溢出：数值超出了 {dtype} 的范围。",
    ),
    "zero-sum": (
        "The scores of token {row} sum to zero, so `normalize: sum` cannot divide by their sum.",
        "第 {row} 个词元的分数之和为零，`normalize: sum` 无法除以它。",
    ),
    "negative-shares": (
        "Some scores are negative, so dividing by their sum does not give true weights.",
        "有些分数是负的，除以总和得不到真正的注意力权重。",
    ),
    "sees-nothing": (
        "Every key is hidden from {tokens}: weights and context are zero there.",
        "{tokens} 看不到任何键，其注意力权重和上下文向量均为零。",
    ),
    "missing": (
        "`{command}` needs the key `{key}`, which is missing.",
        "`{command}` 需要 `{key}`，但文件里没有。",
    ),
    "one-head": (
        "`qkv` works one head, but `heads` is {count}. Choose one with `--head N`, or use `multihead`.",
        "`qkv` 只计算一个头，而 `heads` 是 {count}。请用 `--head N` 选一个，或改用 `multihead`。",
    ),
    "no-head": (
        "There is no head {head}: the number of heads is {count}.",
        "没有第 {head} 个头：一共只有 {count} 个。",
    ),
    "no-layer": (
        "There is no layer {layer}: the number of layers is {count}.",
        "没有第 {layer} 层：一共只有 {count} 层。",
    ),
    "no-step": ("This problem has no step `{step}`.", "这道题没有步骤 `{step}`。"),
    "step-elsewhere": (
        "The step `{step}` is not in the head or layer that was asked for.",
        "步骤 `{step}` 不在指定的头或层里。",
    ),
    "unequal-results": (
        "The heads' `{step}` differ in shape, so they do not make one array. Choose a head.",
        "各个头的 `{step}` 形状不同，无法组成一个数组。请选择一个头。",
    ),
    "result-shape": (
        "The piped values for `{step}` are {shape}, but that step is {other}.",
        "传入的 `{step}` 是 {shape}，而这一步应是 {other}。",
    ),
    "option-too-late": (
        "An option acts before `{step}`, but the piped input has its own values for that step. "
        "Give the option to the first command.",
        "有选项作用在 `{step}` 之前，而传入的数据已自带这一步的值。请把选项交给第一条命令。",
    ),
    "memory": (
        "This needs about {needed} of memory, and {free} is available.",
        "这需要约 {needed} 内存，而可用的只有 {free}。",
    ),
    "too-long-by-hand": (
        "This takes {products} operations, too many for `--hand`.",
        "这需要 {products} 次运算，对 `--hand` 来说太多了。",
    ),
    "tile-needs": (
        "`--tile` goes from queries, keys and values through a softmax to the context. It cannot "
        "start later, stop earlier, or take edited steps on the way.",
        "`--tile` 要从查询、键和值出发，经 softmax 算到上下文向量，不能中途开始、提前停止，也不能使用改动过的中间步骤。",
    ),
    "tile-count": (
        "`--tile` would show {count} blocks, and the limit is {limit}. Use a larger tile. "
        "Long inputs are tiled without it.",
        "`--tile` 会显示 {count} 个块，上限是 {limit}。请加大分块。长输入本来就会自动分块。",
    ),
    "ask-for-less": ("Ask for less: {ways}.", "请少要一些：{ways}。"),
    "or": ("{first}, or {second}", "{first}，或{second}"),
    "less-input": (
        "Use fewer tokens, or a machine with more memory.",
        "请减少词元数，或换一台内存更大的机器。",
    ),
    "less-query": ("one token with `--query`", "用 `--query` 只看一个词元"),
    "less-result": (
        "the result alone with `--output result.npy`",
        "用 `--output result.npy` 只取结果",
    ),
    "less-context": (
        "the context vectors, which need no n × n matrix, with `attncalc run FILE --step context`",
        "用 `attncalc run 文件 --step context` 只取上下文向量，它不需要 n × n 矩阵",
    ),
    "less-head": ("one head with `--head`", "用 `--head` 只看一个头"),
    "less-layer": ("one layer with `--layer`", "用 `--layer` 只看一层"),
    "less-hand": ("floating point in place of `--hand`", "不用 `--hand`，改用浮点数计算"),
}
