"""Verdicts, and what can be wrong with a file of answers."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "correct": ("✓ correct", "✓ 正确"),
    "wrong": ("✗ wrong in {wrong} of {filled} cells", "✗ 错误：{filled} 格中错了 {wrong} 格"),
    "follow-through": (
        "~ follow-through: right, given your own earlier values",
        "~ 连带错误：按你前面的数值算，这一步是对的",
    ),
    "yours": ("{token}: yours", "{token}：你的答案"),
    "right": ("{token}: right", "{token}：正确答案"),
    "first-cells": ("Only the first cells that differ are shown.", "只显示最先出现差异的几格。"),
    "mistake": ("{text} (`{name}`)", "{text}（`{name}`）"),
    "likely": ("Likely mistake: {mistakes}", "可能的错因：{mistakes}"),
    "likely-two": ("Likely two mistakes together: {mistakes}", "可能同时犯了两个错误：{mistakes}"),
    "or": ("Also fits: {mistakes}", "也可能是：{mistakes}"),
    "unexplained": (
        "No known mistake gives these numbers; it may be a slip in the arithmetic.",
        "已知的常见错误都得不出这些数，可能是计算失误。",
    ),
    "working": ("The working for {token}:", "{token} 的演算："),
    "method-scaled-first": (
        "You scaled Q first, which comes to the same.",
        "你先对 Q 做了缩放，结果相同。",
    ),
    "method-masked-first": (
        "You masked before scaling, which comes to the same.",
        "你先掩码再缩放，结果相同。",
    ),
    "method-shifted": (
        "You subtracted the maximum, which leaves the weights the same.",
        "你减去了最大值，注意力权重不受影响。",
    ),
    "method-tempered": (
        "You divided by the temperature here already, which comes to the same.",
        "你在这一步就除以了温度，结果相同。",
    ),
    "broken-transposed": (
        "These are the right numbers, but rows and columns have changed places.",
        "数都是对的，但行和列写反了。",
    ),
    "broken-sum": (
        "The weights of {token} do not sum to 1: they sum to {total}.",
        "{token} 的注意力权重之和不是 1，而是 {total}。",
    ),
    "broken-hidden": (
        "{key} is hidden from {token}, so its weight must be 0.",
        "{token} 看不到 {key}，所以这个注意力权重必须是 0。",
    ),
    "broken-bounds": (
        "The weight of {token} on {key} must lie between 0 and 1.",
        "{token} 对 {key} 的注意力权重必须在 0 和 1 之间。",
    ),
    "broken-order": (
        "For {token}, a lower score has a higher weight: {low} scores less than {high}.",
        "对 {token} 来说，较低的分数得到了较高的注意力权重：{low} 的分数低于 {high}。",
    ),
    "broken-equal": (
        "For {token}, equal scores have unequal weights: {low} and {high} score the same.",
        "对 {token} 来说，相等的分数得到了不相等的注意力权重：{low} 与 {high} 的分数相同。",
    ),
    "broken-range": (
        "{cell} lies outside the range of V: a weighted mean stays between {low} and {high}.",
        "{cell} 超出了 V 的范围：加权平均只能在 {low} 和 {high} 之间。",
    ),
    "summary": ("Summary", "小结"),
    "all-right": ("✓ Every answer is correct.", "✓ 全部正确。"),
    "right-so-far": (
        "✓ Every answer given is correct. Cells left blank: {blanks}.",
        "✓ 已填的都正确。还有 {blanks} 格没有填。",
    ),
    "first-wrong": (
        "The first wrong step is `{step}`, at {place}.",
        "第一处错误在步骤 `{step}` 的 {place}。",
    ),
    "first-wrong-by": (
        "The first wrong step is `{step}`, at {place}: {mistakes}.",
        "第一处错误在步骤 `{step}` 的 {place}：{mistakes}。",
    ),
    "no-answers": (
        "There is nothing to check. Put `answers:` in the file, or name a file of answers after it.",
        "没有可批改的内容。请在文件里写上 `answers:`，或在后面再给出一个答案文件。",
    ),
    "nothing": (
        "No answer is filled in, so there is nothing to check.",
        "答案全是空白，没有可批改的内容。",
    ),
    "not-answers": (
        "Answers are step ids with their values, such as `weights: [[0.27, 0.73]]`.",
        "答案应由步骤名和数值组成，例如 `weights: [[0.27, 0.73]]`。",
    ),
    "shape": (
        "The answer for `{step}` is {shape}, but that step is {other}.",
        "`{step}` 的答案是 {shape}，而这一步应是 {other}。",
    ),
    "row-length": (
        "This list in `{step}` has length {shape}, but needs {other}. Write `?` for a blank cell.",
        "`{step}` 的这个列表长度是 {shape}，应为 {other}。不填的格子请写 `?`。",
    ),
    "one-row-fix": (
        "For one token, say whose it is: put `{token}: [...]` under `{step}:`, or use `--query`.",
        "只答一个词元时请说明是哪一个：在 `{step}:` 下写 `{token}: [...]`，或使用 `--query`。",
    ),
    "which-head": (
        "There are {heads} heads, so `{key}` needs a matrix for each. Or name one, as in `{step}`.",
        "一共有 {heads} 个头，`{key}` 需要每个头各一个矩阵。也可以指明一个头，例如 `{step}`。",
    ),
    "same-step": (
        "`{key}` and `{other}` are the same step in this problem, but their values differ.",
        "在这道题里 `{key}` 和 `{other}` 是同一步，但给出的值不同。",
    ),
    "tolerance": (
        "`{key}` must be a number, 0 or more, not `{text}`.",
        "`{key}` 必须是不小于 0 的数，不能是 `{text}`。",
    ),
    "empty-folder": (
        "{path} holds no answer files ({suffixes}).",
        "{path} 里没有答案文件（{suffixes}）。",
    ),
    "skipped": ("Not answer files, so not marked: {names}", "以下不是答案文件，未批改：{names}"),
    "class-title": ("The class", "全班成绩"),
    "class-file": ("File", "文件"),
    "class-verdict": ("Verdict", "结果"),
    "class-steps": ("Sound steps", "无误步数"),
    "class-count": ("{count} of {total}", "{total} 步中 {count} 步"),
    "class-first-wrong": ("First wrong", "首个错误"),
    "class-mistakes": ("Mistake", "错因"),
    "class-correct": ("correct", "正确"),
    "class-partly": ("correct, with blanks", "正确，有空白"),
    "class-blank": ("not attempted", "未作答"),
    "class-wrong": ("wrong", "错误"),
    "class-unreadable": ("unreadable", "无法读取"),
    "class-total": (
        "{right} of {total} have no wrong answer.",
        "{total} 份中有 {right} 份没有错误。",
    ),
    "class-commonest": ("Commonest mistakes", "最常见的错误"),
    "class-files": ("Files", "份数"),
    "class-meaning": ("What happened", "说明"),
    "twice": (
        "`{step}` is answered twice for `{token}`. Keep one of the answers.",
        "`{step}` 中 `{token}` 的答案出现了两次，请只保留一个。",
    ),
    "loop": (
        "{path} refers back to itself, so it holds no answers.",
        "{path} 引用了它自己，里面没有答案。",
    ),
    "outside": (
        "`{key}` stands outside `answers:`, and would not be marked. Indent it.",
        "`{key}` 写在了 `answers:` 之外，不会被批改。请缩进。",
    ),
}
