"""Files, their encodings, their syntax and their simple values."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "no-file": ("There is no file {path}.", "找不到文件 {path}。"),
    "folder": ("{path} is a folder, not a file.", "{path} 是文件夹，不是文件。"),
    "unreadable": ("Cannot read {path}: {cause}.", "无法读取 {path}：{cause}。"),
    "too-large": (
        "The file is too large: the limit for text is {limit}. Keep large matrices in .npy files.",
        "文件太大：文本文件的上限是 {limit}。请把大矩阵存为 .npy 文件。",
    ),
    "binary": ("This is a binary file, not text.", "这是二进制文件，不是文本。"),
    "binary-fix": (
        "To use an array file, name it in a problem file with `file:`.",
        "要使用数组文件，请在题目文件中用 `file:` 引用它。",
    ),
    "empty": ("The file is empty.", "文件是空的。"),
    "unknown-encoding": (
        "`{encoding}` is not a known text encoding.",
        "不认识文本编码 `{encoding}`。",
    ),
    "undecodable": ("The text is not valid {encoding}.", "文本不是有效的 {encoding} 编码。"),
    "encoding-fix": (
        "Save it as UTF-8, or name its encoding, as in `--encoding cp1252`.",
        "请另存为 UTF-8，或指明编码，例如 `--encoding gbk`。",
    ),
    "gbk": (
        "Read as GBK. If the tokens look wrong, name the encoding with `--encoding`.",
        "已按 GBK 编码读取。若词元显示不对，请用 `--encoding` 指明编码。",
    ),
    "too-deep": (
        "The nesting is too deep: the limit is {limit} levels.",
        "嵌套太深：最多 {limit} 层。",
    ),
    "aliases": (
        "The aliases expand to more than {limit} values, which is the limit.",
        "别名展开后超过了 {limit} 个值的上限。",
    ),
    "unknown-alias": (
        "`*{name}` is a YAML alias, but nothing before it is marked `&{name}`.",
        "`*{name}` 是 YAML 别名，但前面没有用 `&{name}` 标记的内容。",
    ),
    "tag": (
        "`{tag}` is a YAML tag, and tags are not read.",
        "`{tag}` 是 YAML 标签，本程序不读取标签。",
    ),
    "odd-key": ("A key must be plain text. Put it in quotes.", "键名必须是普通文本，请加上引号。"),
    "two-documents": (
        "A second document starts here, but a file holds one problem.",
        "这里开始了第二个文档，但一个文件只能有一道题。",
    ),
    "tab": (
        "YAML is indented with spaces, and this is a tab.",
        "YAML 要用空格缩进，这里是制表符。",
    ),
    "unclosed": ("This `{opener}` is never closed.", "这个 `{opener}` 没有闭合。"),
    "escape": (
        "In double quotes a backslash starts an escape. Use single quotes for LaTeX and paths.",
        "双引号里的反斜杠表示转义。LaTeX 和路径请用单引号。",
    ),
    "comma": ("A comma or a closing bracket is missing here.", "这里缺少逗号或右括号。"),
    "colon": (
        "A colon cannot stand here. Check the indentation, or put the text in quotes.",
        "这里不能有冒号。请检查缩进，或给文本加上引号。",
    ),
    "no-colon": (
        "This line has no `key:`. If it continues the line above, indent it.",
        "这一行没有 `键名:`。如果它接着上一行，请缩进。",
    ),
    "indentation": (
        "This line's indentation does not fit the lines above it.",
        "这一行的缩进与上面几行不一致。",
    ),
    "syntax": ("YAML cannot read `{found}` here.", "YAML 无法读取这里的 `{found}`。"),
    "quote-it": (
        "If this is a token or other text, put it in quotes.",
        "如果这是词元或其他文本，请加上引号。",
    ),
    "quote": ('Quote `{token}`: write "{token}".', '请给 `{token}` 加上引号："{token}"。'),
    "lost-token": (
        "A token is lost here: YAML takes it for a comment or for its own punctuation.",
        "这里丢了一个词元：YAML 把它当成了注释或语法符号。",
    ),
    "not-a-problem": (
        "A problem file holds keys and their values, such as `x: [[1, 0], [0, 1]]`.",
        "题目文件应由键名和值组成，例如 `x: [[1, 0], [0, 1]]`。",
    ),
    "format": (
        "The file has format {found}, but this attncalc reads format {known}. A newer one may read it.",
        "文件的格式版本是 {found}，而当前的 attncalc 只能读取版本 {known}。新版本也许可以读取。",
    ),
    "unknown-key": ("`{key}` is not a known key.", "不认识键名 `{key}`。"),
    "nearest": ("Did you mean `{name}`?", "是不是想写 `{name}`？"),
    "choices": ("Choose from: {names}", "可选：{names}"),
    "repeated": (
        "`{key}` is given twice; it was first given on line {line}.",
        "`{key}` 重复了，第 {line} 行已经给出。",
    ),
    "missing": ("The key `{key}` is missing.", "缺少 `{key}`。"),
    "no-value": ("`{key}` has no value.", "`{key}` 没有值。"),
    "not-a-mapping": (
        "`{key}` needs keys of its own, such as: {keys}.",
        "`{key}` 下面应当是键名和值，例如：{keys}。",
    ),
    "not-a-value": (
        "`{key}` takes one value, not a list or a mapping. Text in brackets needs quotes.",
        "`{key}` 只能是单个值，不能是列表或映射。带括号的文本要加引号。",
    ),
    "not-a-flag": (
        "`{key}` is true or false, not `{text}`.",
        "`{key}` 只能是 true 或 false，不能是 `{text}`。",
    ),
    "not-a-choice": ("`{key}` cannot be `{text}`.", "`{key}` 不能是 `{text}`。"),
    "not-positive": (
        "`{key}` must be greater than 0, not {text}.",
        "`{key}` 必须大于 0，不能是 {text}。",
    ),
    "not-at-least": (
        "`{key}` must be a whole number, {least} or more, not {text}.",
        "`{key}` 必须是不小于 {least} 的整数，不能是 {text}。",
    ),
    "not-between": (
        "`{key}` must be a whole number from {least} to {most}, not {text}.",
        "`{key}` 必须是 {least} 到 {most} 之间的整数，不能是 {text}。",
    ),
    "not-a-label": (
        "`{key}` is a list of labels, and this is not a label.",
        "`{key}` 应是标签的列表，而这一项不是标签。",
    ),
    "no-token": (
        "No token is labelled `{token}`, and it is not a number from 1 to {count}.",
        "没有名为 `{token}` 的词元，它也不是 1 到 {count} 之间的序号。",
    ),
    "twice-a-token": (
        "`{token}` occurs more than once, at positions {positions}. Give its number.",
        "`{token}` 出现了不止一次，位置是 {positions}。请改用序号。",
    ),
    "damaged": (
        "{path} is damaged, or is not what its suffix says.",
        "{path} 已损坏，或内容与扩展名不符。",
    ),
    "array-size": (
        "{path} claims an array of {shape}, which is too large: the limit is {limit} numbers.",
        "{path} 声称数组大小为 {shape}，超过了 {limit} 个数的上限。",
    ),
    "array-type": (
        "{path} holds {dtype} values, not real numbers. Pickled objects are never loaded.",
        "{path} 里是 {dtype} 类型的值，不是实数。本程序从不加载 pickle 对象。",
    ),
    "no-encoding": (
        "This is not text in UTF-8, UTF-16, UTF-32 or GBK.",
        "这不是 UTF-8、UTF-16、UTF-32 或 GBK 编码的文本。",
    ),
    "belongs-at-top": (
        "`{key}` cannot stand in `{parent}`. It belongs at the top level of the file.",
        "`{key}` 不能写在 `{parent}` 里，应写在文件的最外层。",
    ),
    "belongs-with": (
        "`{key}` cannot stand here. It goes with `{places}`",
        "`{key}` 不能写在这里，它属于 `{places}`",
    ),
}
