"""The tables of `cost`."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "title": ("The cost of each step", "每一步的开销"),
    "step": ("Step", "步骤"),
    "shape": ("Shape", "形状"),
    "count": ("Times", "个数"),
    "parameters": ("Parameters", "参数量"),
    "multiply-adds": ("Multiply-adds", "乘加次数"),
    "bytes": ("Bytes", "字节"),
    "total-parameters": ("Parameters: {count} ({size})", "参数量：{count}（{size}）"),
    "with-biases": (
        "With `--bias`, as nn.MultiheadAttention has by default: {count}",
        "加上 `--bias`（nn.MultiheadAttention 的默认设置）则为：{count}",
    ),
    "total-work": ("Multiply-adds: {count}", "乘加次数：{count}"),
    "total-cache": ("Key/value cache: {size}", "键值缓存：{size}"),
    "doubling": ("What doubling the length does", "长度翻倍的影响"),
    "tokens": ("Tokens", "词元数"),
    "stored": ("n × n stored", "存下 n × n"),
    "tiled": ("n × n tiled", "分块"),
    "cache": ("Key/value cache", "键值缓存"),
    "method": (
        "Multiply-adds are those of the matrix products, hidden cells included. Stored keeps every "
        "step; tiled keeps one block of up to {block} in place of the n × n matrices.",
        "乘加次数只统计矩阵乘法，被遮住的格子也计算在内。“存下”保留每一步的结果；“分块”只保留一个至多 {block} 的块，代替所有 n × n 矩阵。",
    ),
    "split": (
        "`--d-model` is {width}, which does not split into {heads} equal heads. Give `--d-head`.",
        "`--d-model` 是 {width}，无法平分给 {heads} 个头。请给出 `--d-head`。",
    ),
    "sizes-fix": (
        "Or give sizes: `--tokens 1024 --d-model 768 --heads 12`",
        "也可以直接给出尺寸：`--tokens 1024 --d-model 768 --heads 12`",
    ),
    "batch": (
        "Work and memory are for a batch of {count} sequences.",
        "计算量和内存按一批 {count} 个序列统计。",
    ),
}
