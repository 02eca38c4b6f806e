"""Each step's name, what its op is for, and the sentences within the working."""

from attncalc.locales import Catalogue

SENTENCES: Catalogue = {
    "name-x": ("Token vectors", "词元向量"),
    "name-memory": ("Memory vectors", "记忆向量"),
    "name-positions": ("Position encoding", "位置编码"),
    "name-positioned": ("Vectors with positions", "加上位置编码的向量"),
    "name-q": ("Queries", "查询"),
    "name-k": ("Keys", "键"),
    "name-v": ("Values", "值"),
    "name-q_rotated": ("Rotated queries", "旋转后的查询"),
    "name-k_rotated": ("Rotated keys", "旋转后的键"),
    "name-scores": ("Scores", "打分"),
    "name-scaled": ("Scaled scores", "缩放"),
    "name-tempered": ("Scores at temperature", "温度调节"),
    "name-capped": ("Capped scores", "分数软截断"),
    "name-alibi": ("Scores with distance penalty", "距离惩罚"),
    "name-biased": ("Scores with bias", "加偏置"),
    "name-masked": ("Masked scores", "掩码"),
    "name-weights": ("Attention weights", "归一化：注意力权重"),
    "name-dropped": ("Weights after dropout", "随机失活后的注意力权重"),
    "name-context": ("Context vectors", "加权混合：上下文向量"),
    "name-concatenation": ("Concatenated context", "多头拼接：上下文向量"),
    "name-output": ("Output", "输出投影"),
    "name-residual": ("Result with residual", "残差连接"),
    "x": (
        "Each token enters as a {row} of numbers, its embedding.",
        "每个词元用一{row}数表示，即它的嵌入向量。",
    ),
    "memory": (
        "The keys and values come from this second sequence: that is cross-attention.",
        "键和值来自这另一个序列，这就是交叉注意力。",
    ),
    "given": ("The problem gives these values.", "这些值由题目给出。"),
    "same": ("This layer reads the result of the one before.", "这一层的输入是上一层的结果。"),
    "positions": (
        "The problem gives a vector for each position.",
        "题目为每个位置给出了一个向量。",
    ),
    "sinusoid": (
        "Position $p$ (from 0) gets sines and cosines of $θ = p / {base}^(2i / {width})$, a pair "
        "for each $i$ from 0.",
        "位置 $p$（从 0 算起）的位置编码是 $θ = p / {base}^(2i / {width})$ 的正弦和余弦，每个 $i$（从 0 算起）一对。",
    ),
    "positioned": (
        "Attention by itself ignores order, so each token's position is added to its vector.",
        "注意力本身不分先后，所以要把位置编码加到词元向量上。",
    ),
    "q": (
        "A query is what a token looks for. $W_Q$ is a weight parameter: learned in training and "
        "the same for every sentence, unlike the attention weights further on.",
        "查询表示词元在找什么。$W_Q$ 是权重参数：它在训练中学得，对每个句子都一样，不同于后面的注意力权重。",
    ),
    "k": ("A key is what a token offers to be found by.", "键表示词元凭什么被找到。"),
    "v": (
        "A value is what a token passes on to those who attend to it.",
        "值是词元被关注时交出去的内容。",
    ),
    "columns": (
        "This head takes its own run of the {column}s: run {run}, of width {width}.",
        "这个头取属于自己的那几{column}：第 {run} 段，宽度为 {width}。",
    ),
    "shared-columns": (
        "Heads share keys and values in groups. This one uses key/value head {run}, of width {width}.",
        "各个头分组共用键和值。这个头用的是第 {run} 个键值头，宽度为 {width}。",
    ),
    "rope-half": (
        "RoPE pairs each number of the first half with its twin in the second half, and turns pair "
        "$i$ at position $p$ (both from 0) by $θ = p / {base}^(2i / {width})$ radians.",
        "RoPE 把前一半的每个数与后一半对应的数配对，再把位置 $p$ 的第 $i$ 对（都从 0 算起）旋转 "
        "$θ = p / {base}^(2i / {width})$ 弧度。",
    ),
    "rope-interleaved": (
        "RoPE pairs neighbouring numbers, and turns pair $i$ at position $p$ (both from 0) by "
        "$θ = p / {base}^(2i / {width})$ radians.",
        "RoPE 把相邻的两个数配对，再把位置 $p$ 的第 $i$ 对（都从 0 算起）旋转 $θ = p / {base}^(2i / {width})$ 弧度。",
    ),
    "dot": (
        "A score says how well a query matches a key: multiply them number by number, and add up.",
        "打分衡量查询与键有多匹配：对应位置相乘，再相加。",
    ),
    "additive": (
        "An additive score adds the query to the key, bends the sum with tanh, and weighs it by $w_a$.",
        "加性打分先把查询与键相加，经过 tanh，再用 $w_a$ 加权求和。",
    ),
    "dividebyroot": (
        "Dot products grow with the width $d_k$. Dividing by its root keeps the softmax from saturating.",
        "点积会随维度 $d_k$ 增大。除以它的平方根，softmax 才不至于饱和。",
    ),
    "multiply": (
        "Each score is multiplied by the problem's scale.",
        "每个分数都乘以题目给出的缩放系数。",
    ),
    "divide": (
        "A temperature above 1 evens out the weights; one below 1 sharpens them.",
        "温度大于 1 使注意力权重更平均，小于 1 则使其更集中。",
    ),
    "softcap": (
        "The cap bends large scores smoothly, so that none goes beyond $c$ in size.",
        "软截断把大的分数平滑地压低，使其绝对值不超过 $c$。",
    ),
    "alibi": (
        "ALiBi lowers a score by the distance between query and key, times this head's slope "
        "$m = 2^({exponent})$.",
        "ALiBi 从分数中减去查询与键的距离乘以这个头的斜率 $m = 2^({exponent})$。",
    ),
    "addbias": ("The problem's bias is added to each score.", "把题目给出的偏置加到每个分数上。"),
    "causal": ("The causal mask hides the tokens that come later.", "因果掩码遮住后面的词元。"),
    "window": ("The window hides the tokens that are too far away.", "窗口遮住离得太远的词元。"),
    "mask": (
        "A hidden score becomes $-∞$, which gives it a weight of exactly 0.",
        "被遮住的分数变为 $-∞$，其注意力权重恰好为 0。",
    ),
    "softmax": (
        "The softmax turns each {row} of scores into positive shares that sum to 1: take each "
        "exponential, and divide by their sum. These attention weights are worked anew for every "
        "sentence; they are not weight parameters.",
        "softmax 把每一{row}分数归一化为总和为 1 的正数：先取指数，再除以指数之和。"
        "这些注意力权重对每个句子都要重新计算，它们不是权重参数。",
    ),
    "dividebysum": (
        "Each score is divided by its {row}'s sum, so that the attention weights sum to 1. They are "
        "worked anew for every sentence; they are not weight parameters.",
        "每个分数除以所在{row}的总和，归一化后注意力权重之和为 1。它们对每个句子都要重新计算，不是权重参数。",
    ),
    "drop": (
        "Dropout sets some weights to 0 in training, and enlarges the others to keep the expected sum.",
        "训练时，随机失活把一部分注意力权重置为 0，并放大其余的，使总和的期望不变。",
    ),
    "mix": (
        "A token's context vector is a blend of the values: each one times its attention weight, added up.",
        "上下文向量是值向量的加权混合：每个值向量乘以它的注意力权重，再全部相加。",
    ),
    "concatenate": (
        "The heads' context vectors are joined end to end, one {row} for each token.",
        "把多头的上下文向量首尾拼接，每个词元一{row}。",
    ),
    "output": (
        "The output projection mixes the context's numbers with one more weight parameter.",
        "输出投影用另一组权重参数把上下文向量的各个分量再混合一次。",
    ),
    "residual": (
        "The layer's input is added to its result, so attention only has to supply a change.",
        "把这一层的输入加到结果上，注意力只需提供改变量。",
    ),
    "one-token": (
        "The working is shown for {token}. Choose another token with `--query`, or all with `--full`.",
        "下面只演算 {token}。可用 `--query` 换一个词元，或用 `--full` 演算全部。",
    ),
    "for": ("For {token}:", "对 {token}："),
    "for-key": ("For {token} (the other tokens go the same way):", "对 {token}（其他词元同理）："),
    "more": ("… and {count} more in the same way …", "……其余 {count} 项同理……"),
    "hidden-keys": ("Hidden from {token}: {keys}", "{token} 看不到：{keys}"),
    "no-hidden-keys": ("Nothing is hidden from {token}.", "{token} 能看到所有的键。"),
    "sees-nothing": (
        "Every key is hidden from {token}, so its weights are all 0.",
        "{token} 看不到任何键，所以注意力权重全为 0。",
    ),
    "shift-large": (
        "The exponentials would be too large to write, so first subtract the largest score, "
        "{largest}. The weights stay the same, because the common factor cancels.",
        "指数太大，写不下来，所以先减去最大的分数 {largest}。公因子会约掉，注意力权重不变。",
    ),
    "shift-small": (
        "The exponentials would be too small to write, so first subtract the largest score, "
        "{largest}. The weights stay the same, because the common factor cancels.",
        "指数太小，写不出来，所以先减去最大的分数 {largest}。公因子会约掉，注意力权重不变。",
    ),
    "edited": ("These values come from the piped input.", "这些值来自管道输入。"),
}
