"""The command line itself."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "error": ("error: ", "错误："),
    "warning": ("warning: ", "警告："),
    "note": ("note: ", "提示："),
    "usage": ("{text}", "命令行有误：{text}"),
    "no-option": ("There is no option `{name}`.", "没有选项 `{name}`。"),
    "no-command": ("There is no command `{name}`.", "没有命令 `{name}`。"),
    "missing-argument": ("The argument {name} is missing.", "缺少参数 {name}。"),
    "missing-value": ("`{name}` needs a value.", "`{name}` 需要一个值。"),
    "extra-argument": ("`{name}` is one argument too many.", "多了一个参数 `{name}`。"),
    "see-help": ("See `{command} --help`.", "参见 `{command} --help`。"),
    "needs-option": ("`{option}` needs `{needed}`.", "`{option}` 需要与 `{needed}` 一起使用。"),
    "clash": (
        "`{first}` and `{second}` do not go together.",
        "`{first}` 和 `{second}` 不能同时使用。",
    ),
    "matrix-file": (
        "{path} holds a matrix, not a problem. Name it in a problem file: `{line}`",
        "{path} 里是矩阵，不是题目。请在题目文件中引用它：`{line}`",
    ),
    "no-input": (
        "No file was named, and nothing was piped in.",
        "既没有指定文件，也没有管道输入。",
    ),
    "built-in": (
        "No file was named, so this is the built-in sentence. `attncalc example` lists others.",
        "没有指定文件，下面是内置的例句。`attncalc example` 可列出其他示例。",
    ),
    "two-formats": (
        "`{first}` and `{second}` ask for different formats.",
        "`{first}` 和 `{second}` 要求的格式不同。",
    ),
    "suffix": (
        "The suffix `{suffix}` names no format of this command. Change it, or add `--format`.",
        "扩展名 `{suffix}` 不是本命令支持的格式。请更换，或加上 `--format`。",
    ),
    "two-arithmetics": (
        "`--hand` works in decimals, so it does not go with `--dtype float32`.",
        "`--hand` 用十进制计算，不能与 `--dtype float32` 同时使用。",
    ),
    "tile-by-hand": (
        "`--tile` does not go with `--hand`: rounding as you go would end on a different answer.",
        "`--tile` 不能与 `--hand` 同时使用：边算边舍入会得到不同的结果。",
    ),
    "over-input": (
        "{path} is an input, and is never written over.",
        "{path} 是输入文件，不会被覆盖。",
    ),
    "cannot-write": ("Cannot write {path}: {cause}.", "无法写入 {path}：{cause}。"),
    "wrote": ("Wrote {path}.", "已写入 {path}。"),
    "out-of-memory": ("The memory ran out.", "内存不足。"),
    "no-picture": (
        "A picture shows attention weights, and there are none in what was asked for.",
        "图片画的是注意力权重，而所请求的内容里没有注意力权重。",
    ),
    "no-example": ("There is no example `{name}`.", "没有示例 `{name}`。"),
    "example-fix": (
        "To use a built-in example: `attncalc example {name} | attncalc {command}`",
        "要使用内置示例：`attncalc example {name} | attncalc {command}`",
    ),
    "example-name": ("Example", "示例"),
    "example-shows": ("What it shows", "内容"),
    "example-use": (
        "Work one with `attncalc example tiny | attncalc run --explain`.",
        "用法：`attncalc example tiny | attncalc run --explain`。",
    ),
    "example-causal": (
        "A causal mask: no token sees a later one",
        "因果掩码：词元看不到后面的词元",
    ),
    "example-decode": ("New queries against cached keys", "新查询对缓存的键"),
    "example-flash": (
        "FlashAttention's online softmax, block by block",
        "FlashAttention 的分块在线 softmax",
    ),
    "example-grouped": (
        "Four query heads that share two key/value heads",
        "四个查询头共用两个键值头",
    ),
    "example-homework": (
        "A learner's answers with a mistake, for check",
        "带错误的作业，供 check 批改",
    ),
    "example-layers": ("Two layers with residuals", "带残差连接的两层"),
    "example-multihead": ("Two heads, their concatenation and W_O", "两个头、拼接与 W_O"),
    "example-order-blind": (
        "Attention ignores word order until positions are added",
        "不加位置编码，注意力就不分词序",
    ),
    "example-rope": ("RoPE makes scores depend on distance alone", "RoPE 让分数只取决于相对距离"),
    "example-saturation": (
        "Scaled against unscaled scores at a large d_k",
        "d_k 很大时缩放与不缩放的对比",
    ),
    "example-sentence": (
        "Queries, keys and values for a six-word sentence",
        "六个词的句子：查询、键和值",
    ),
    "example-simple": ("The same sentence with no weight parameters", "同一个句子，不带权重参数"),
    "example-tiny": ("Whole numbers, for a first try on paper", "全是整数，适合第一次笔算"),
    "example-translation": (
        "Additive cross-attention from English to German",
        "德译英：加性交叉注意力",
    ),
    "example-trophy": (
        'Named features with which "it" finds "trophy"',
        "带名称的特征：it 找到 trophy",
    ),
    "example-trophy-zh": ("The trophy in Chinese", "中文版：“它”找到“奖杯”"),
    "system": ("The system refused: {cause}", "系统拒绝了操作：{cause}"),
    "bug": (
        "attncalc failed, through a bug of its own: {cause}. `ATTNCALC_DEBUG=1` shows where.",
        "attncalc 内部出错：{cause}。设置 `ATTNCALC_DEBUG=1` 可查看出错位置。",
    ),
    "read-only": (
        "{path} is read-only, and is not written over.",
        "{path} 是只读文件，不会被覆盖。",
    ),
}
