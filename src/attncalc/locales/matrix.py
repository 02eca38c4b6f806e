"""Matrices and the numbers in them."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "not-a-number": ("`{text}` in `{key}` is not a number.", "`{key}` 中的 `{text}` 不是数。"),
    "nan": ("`{key}` holds NaN, which is not a number.", "`{key}` 中有 NaN，它不是数。"),
    "too-large": ("`{text}` in `{key}` is too large a number.", "`{key}` 中的 `{text}` 太大了。"),
    "infinite": (
        "`{key}` cannot hold `{text}`. Only scores and their bias may be infinite, and only -inf.",
        "`{key}` 中不能有 `{text}`。只有分数及其偏置可以是无穷，而且只能是 -inf。",
    ),
    "bad-cell": (
        "`{key}` cannot hold {value}, found at [{cell}].",
        "`{key}` 中不能有 {value}（位置 [{cell}]）。",
    ),
    "booleans": (
        "`{key}` holds true and false, not numbers.",
        "`{key}` 里是 true 和 false，不是数。",
    ),
    "flag": (
        "`{key}` holds only 1 and 0, or true and false, not `{text}`.",
        "`{key}` 里只能有 1 和 0，或 true 和 false，不能有 `{text}`。",
    ),
    "empty": ("The matrix is empty.", "矩阵是空的。"),
    "empty-cell": ("A cell of `{key}` is empty.", "`{key}` 中有一格是空的。"),
    "ragged": (
        "The rows of `{key}` differ in length: row {row} has {found}, but row {other} has {usual}.",
        "`{key}` 各行长度不同：第 {row} 行是 {found}，第 {other} 行却是 {usual}。",
    ),
    "mixed": (
        "`{key}` mixes rows with single numbers: compare its items {row} and {other}.",
        "`{key}` 里既有行又有单个的数：请比较第 {row} 项和第 {other} 项。",
    ),
    "not-a-row": (
        "Each token in `{key}` needs one row, not a matrix.",
        "`{key}` 中每个词元只能对应一行，不能是矩阵。",
    ),
    "mapping-inside": (
        "`{key}` has a mapping where a row or a number belongs.",
        "`{key}` 中本该是行或数的地方出现了映射。",
    ),
    "shortened": (
        "The matrix is shortened with `...`, so some of its numbers are missing.",
        "矩阵用 `...` 省略过，缺了一些数。",
    ),
    "shortened-fix": (
        "Print it whole with `.tolist()`, or save it as .npy.",
        "请用 `.tolist()` 完整打印，或存为 .npy 文件。",
    ),
    "leftover": (
        "`{text}` is not part of the matrix, and may change its numbers. Give the finished matrix.",
        "`{text}` 不是矩阵的一部分，还可能改变它的值。请给出算好的矩阵。",
    ),
    "latex": (
        "This LaTeX environment is not a matrix such as bmatrix, pmatrix or array.",
        "这个 LaTeX 环境不是 bmatrix、pmatrix 或 array 之类的矩阵。",
    ),
    "wrapped": (
        "These lines are ambiguous: one long row, or several? Put brackets around each row.",
        "这几行有歧义：是很长的一行，还是好几行？请给每一行加上方括号。",
    ),
    "decimal-commas": (
        "The commas are ambiguous: some may be decimal or thousands marks. Write decimals with a "
        "point, and a space after each comma between numbers.",
        "逗号有歧义：有些可能是小数点或千位分隔符。小数请用句点，数之间的逗号后请加空格。",
    ),
    "thousands": (
        "`{text}` is ambiguous: its comma may mark decimals or thousands. Write it without a comma.",
        "`{text}` 有歧义：逗号可能是小数点，也可能是千位分隔符。请不要用逗号。",
    ),
    "semicolons": (
        "The semicolons are ambiguous: they may part rows or cells. Put the matrix in brackets.",
        "分号有歧义：可能分隔行，也可能分隔单元格。请给矩阵加上方括号。",
    ),
    "header-width": (
        "The header has {header} cells, but a row has {row}.",
        "表头有 {header} 格，而每行有 {row} 格。",
    ),
    "accounting": (
        "`{text}` is ambiguous: in a spreadsheet, brackets can mean a minus. Write it without them.",
        "`{text}` 有歧义：在电子表格里括号可能表示负数。请去掉括号。",
    ),
    "broken-quote": ("A quoted cell runs over the end of its line.", "有个带引号的单元格跨行了。"),
    "file-type": (
        "{path} is not a .csv, .tsv, .txt, .npy, .npz or .safetensors file. Pickles are never loaded.",
        "{path} 不是 .csv、.tsv、.txt、.npy、.npz 或 .safetensors 文件。本程序从不加载 pickle。",
    ),
    "file-option": (
        "`{key}` means nothing for a {suffix} file.",
        "`{key}` 对 {suffix} 文件不起作用。",
    ),
    "which-array": (
        "{path} holds several arrays. Name one with `key:`.",
        "{path} 里有多个数组，请用 `key:` 指明一个。",
    ),
    "no-array": ("{path} has no array `{name}`.", "{path} 里没有数组 `{name}`。"),
    "taken-as-margin": (
        "`{cells}` was left out of the matrix as {margin}, but may be its numbers. {fix}",
        "`{cells}` 被当作{margin}，没有计入矩阵，但它也可能是数据。{fix}",
    ),
    "taken-as-numbers": (
        "`{cells}` was read as numbers of the matrix, but may be {margin}. {fix}",
        "`{cells}` 已作为数据计入矩阵，但它也可能是{margin}。{fix}",
    ),
    "margin-header": ("a header", "表头"),
    "margin-labels": ("a column of labels", "标签列"),
    "margin-row-of-totals": ("a row of totals", "合计行"),
    "margin-column-of-totals": ("a column of totals", "合计列"),
    "state-it": ("If so, add `{key}` beside `file:`.", "若是这样，请在 `file:` 旁加上 `{key}`。"),
    "keep-it": ("If so, write the matrix in brackets.", "若是这样，请用方括号写出矩阵。"),
    "delete-it": ("If so, delete it.", "若是这样，请删掉它。"),
    "unfilled": (
        "`{tokens}` has no numbers, and was left out as a title. If it is a token, fill in its row.",
        "`{tokens}` 后面没有数字，已当作标题略去。若它是词元，请补全这一行。",
    ),
    "transposed": (
        "The matrix is written as `{name}`, so it was transposed to give `{key}`. To take it as it stands, delete that name.",
        "矩阵写作 `{name}`，因此转置后才作为 `{key}`。若要按原样使用，请删掉这个名称。",
    ),
    "not-transposed": (
        "The matrix is written as `{name}`, but was taken as it stands for `{key}`. If that is not meant, give it transposed.",
        "矩阵写作 `{name}`，但已按原样作为 `{key}`。若不是这个意思，请给出转置后的矩阵。",
    ),
    "factor-ignored": (
        "The matrix is written as `{name}`, but was taken as it stands for `{key}`. If that is not meant, give `{key}` itself.",
        "矩阵写作 `{name}`，但已按原样作为 `{key}`。若不是这个意思，请给出 `{key}` 本身。",
    ),
}
