"""Scripts and notes, read as problems and as answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli

# X·W_Q and X·W_K, by hand. Their scores are [[2, 4], [3, 7]], and d_k is 4.
X, Q, K = [[1, 0], [1, 1]], [[1, 0, 1, 0], [1, 1, 1, 1]], [[1, 1, 1, 0], [2, 1, 2, 2]]
SCORES = [[2, 4], [3, 7]]
PAGES = {
    "script.py": """import numpy as np
"""
    + '"""Try X = [[9, 9]] first."""'
    + """
# X = np.array([[5, 5], [5, 5]])
tokens = ["I", "see"]
X = np.array([[1, 0],   # I
              [1, 1]], dtype=float)
W_Q = torch.tensor([[1., 0, 1, 0], [0, 1, 0, 1]]).float()
W_K = [[1, 1, 1, 0], [1, 0, 1, 2]]
W_K = np.array(W_K)

def attention(X, W_Q):
    X = X / 2
    return X[0] @ W_Q

Q, K = X @ W_Q, X @ W_K
print("Q =", Q, X.shape == (2, 2))
""",
    "script.m": """% X = [9 9];
X = [1 0; 1 1];  % two tokens
Wq = [1 0 1 0
      0 1 0 1]; Wk = [1, 1, 1, 0; ...
                      1, 0, 1, 2];
S = (X*Wq) * (X*Wk)';
""",
    "script.R": """X <- matrix(c(1, 1, 0, 1), nrow = 2)
W_Q <- rbind(c(1, 0, 1, 0), c(0, 1, 0, 1))
W_K = matrix(c(1, 1, 1, 0,  # first
               1, 0, 1, 2), 2, 4, byrow = TRUE)
Q <- X %*% W_Q
""",
    "paper.tex": r"""\documentclass[12pt]{article}
\begin{document} % X = [9, 9]
Let $\mathbf{X} \in \mathbb{R}^{2 \times 2}$, with
\begin{align*}
  \mathbf{X}_{2 \times 2} &= \left[\begin{array}{cc} 1 & 0 \\ 1 & 1 \end{array}\right], &
  W^{Q} &= \begin{pmatrix} 1 & 0 & 1 & 0 \\ 0 & 1 & 0 & 1 \end{pmatrix}, \quad
  W^K = \begin{pmatrix} 1 & 1 & 1 & 0 \\ 1 & 0 & 1 & 2 \end{pmatrix}.
\end{align*}
\end{document}
""",
    "post.md": """---
title: Attention by hand
---
See [the paper](https://example.org) [1]. Here 50% of the work is done.

**Input embeddings (2 tokens):**

| | a | b |
|---|---|---|
| I | 1 | 0 |
| see | **1** | 1 |

### Query weights W_Q

```
[[1 0 1 0]
 [0 1 0 1]]
```

> The key weights $W\\_K = \\begin{bmatrix} 1 & 1 & 1 & 0 \\\\\\\\
> 1 & 0 & 1 & 2 \\end{bmatrix}$ are just as small.
""",
    "boxes.txt": """Exercise 3

    ┌ 1 0 1 0 ┐
Q = └ 1 1 1 1 ┘

K = [1 1 1 0]
    [2 1 2 2]
""",
    "vectors.txt": """Given q1 = (1, 0, 1, 0) and q2 = (1, 1, 1, 1), with d_k = 4,
- k_1 = [1, 1, 1, 0]^T
- k_2 = [2, 1, 2, 2]^T
""",
    "session.txt": """>>> Q
array([[1, 0, 1, 0],
       [1, 1, 1, 1]])
>>> K = np.array([[1, 1, 1, 0],
...               [2, 1, 2, 2]])
""",
    "console.txt": """> Q
     [,1] [,2] [,3] [,4]
[1,]    1    0    1    0
[2,]    1    1    1    1

K =

     1     1     1     0
     2     1     2     2
""",
    "words.md": """The words are

I → [1, 0]
see → [1, 1]

设查询权重矩阵 W_Q = [[1, 0, 1, 0], [0, 1, 0, 1]]，键的权重 W_K = [[1, 1, 1, 0], [1, 0, 1, 2]]。
""",
}
GIVEN = f"$Q = {Q}$ and $K = {K}$ and $V = [[2, 0], [1, 3]]$.\n\n"


def run(folder, name, text, *options, command="run"):
    (folder / name).write_text(text, encoding="utf-8")
    return cli(command, name, "--json", *options)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_a_problem(folder, name):
    for outcome in (run(folder, name, PAGES[name]), cli("run", "--json", stdin=PAGES[name])):
        assert outcome.json["steps"]["scores"] == SCORES
        assert "Took" in outcome.err and "warning" not in outcome.err


def test_it_tells_what_it_took_and_left(folder):
    outcome = run(
        folder, "a.py", f"inputs = {X}\nB = [[1, 2], [3, 4]]\nA = [[0.5, 0.5], [0.27, 0.73]]"
    )
    assert outcome.err.splitlines() == [
        "a.py: note: Took `inputs` (line 1). Read as: 2 tokens, not scaled, no mask, one head.",
        "a.py: note: Not used: `B` (line 2).",
    ]


def test_tokens_identities_and_copies(folder):
    page = f'words = ["I", "see"]\nX = {X}\nW_Q = W_K = np.eye(2)\nW_V = W_Q.copy()'
    result = run(folder, "a.py", page).json
    assert result["tokens"] == ["I", "see"] and result["steps"]["k"] == result["steps"]["v"] == X


def test_a_transposed_name_and_a_matrix_for_each_head(folder):
    turned = [list(column) for column in zip(*K, strict=True)]
    assert run(folder, "a.md", f"Q = {Q}\n\nK^T = {turned}").json["steps"]["scores"] == SCORES
    heads = "".join(f"$W_{h}^{n} = [[{h}], [0]]$\n" for h in (1, 2) for n in "QKV")
    outcome = run(folder, "b.md", f"$X = {X}$\n{heads}$Q_2 = [[2], [2]]$", command="check")
    assert outcome.json["correct"] and list(outcome.json["steps"]) == ["head2.q"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("X = X * 2", "is changed"),
        ("X /= 2", "is changed"),
        ("X[0, 1] = 5", "is changed"),
        ("X[0] = [5, 5]", "is changed"),
        ("X.mul_(2)", "is changed"),
        ("Y, X = X, Y", "is changed"),
        ("np.fill_diagonal(X, 0)", "is changed"),
        ("X = load()", "is changed"),
        ("X = [[1, 0], [1, 2]]", "given again"),
        ("x = [[1, 0], [1, 2]]", "given again"),
        ("W_Q = np.random.randn(2, 2)", "cannot be worked out"),
        ("W_Q = nn.Linear(2, 2)", "cannot be worked out"),
    ],
)
def test_what_would_need_running_is_refused_at_its_line(folder, line, cause):
    outcome = run(folder, "a.py", f"X = np.array({X})\n{line}\n")
    assert outcome.status == 2 and "a.py:2:" in outcome.err and cause in outcome.err


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("Nothing but prose, and [1, 2].", "No matrix on this page"),
        ("V = [[1, 2]]", "too little"),
        ("$X = [[1, 2]]$, and then $X = X + P$.", "is changed"),
        ("q = [1, 2]\nk_1 = [1, 0]\nk_3 = [0, 1]", "row 2 is missing"),
        ("Q = [1 0]   K = [1 1]\n                        [2 2]", "lines of its own"),
    ],
)
def test_a_page_that_cannot_be_worked(folder, page, cause):
    outcome = run(folder, "a.md", page)
    assert outcome.status == 2 and cause in outcome.err


@pytest.mark.parametrize(
    ("working", "step"),
    [
        ("$S = QK^T = [[2, 4], [3, 7]]$", "scores"),
        ("$A = Q K^\\top = [[2, 4], [3, 7]]$", "scores"),
        (
            "$S = \\frac{QK^T}{\\sqrt{d_k}} = \\frac12 [[2, 4], [3, 7]] = [[1, 2], [1.5, 3.5]]$",
            "scaled",
        ),
        ("Define $S = QK^T/\\sqrt{d_k}$. Then\n$$S =\n[[1, 2], [1.5, 3.5]]$$", "scaled"),
        ("Scaled scores:\n\n    [[1, 2], [1.5, 3.5]]", "scaled"),
        (
            "A &= \\text{softmax}([[1, 2]]) \\\\\n &\\approx [[0.27, 0.73], [0.12, 0.88]]",
            "weights",
        ),
        ("$\\boxed{\\ \\text{Output} = [[1.27, 2.19], [1.12, 2.64]]\\ }$", "context"),
        ("α₂ = [0.12, 0.88]", "weights"),
        ("$\\mathrm{Attention}(Q, K, V) = [[1.27, 2.19], [1.12, 2.64]]$", "context"),
        ("Output = A · V = [[1.27, 2.19], [1.12, 2.64]] (rounded)", "context"),
        ("z_1 = 0.27 [2, 0] + 0.73 [1, 3] = [1.27, 2.19]", "context"),
    ],
)
def test_worked_steps_are_answers(folder, working, step):
    marking = run(folder, "a.md", GIVEN + working, command="check").json
    assert marking["correct"] and list(marking["steps"]) == [step]


def test_a_page_of_answers_to_a_problem_file(folder):
    (folder / "p.yaml").write_text(f"q: {Q}\nk: {K}")
    (folder / "mine.md").write_text("I get $A = [[0.12, 0.88], [0.02, 0.98]]$.")
    marking = cli("check", "p.yaml", "mine.md", "--json").json
    assert marking["steps"]["weights"]["mistakes"] == ["no-scale"]


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("num_heads = 2", ["--heads", 2]),
        ("mask = np.tril(np.ones((2, 2)))", ["--causal"]),
        ("d_k = 64", ["--scale", "1/8"]),
    ],
)
def test_what_only_an_option_can_say_gets_a_warning(folder, line, option):
    page = f"X = {X}\nW_Q = W_K = [[1, 2], [3, 4]]\n{line}"
    assert f"{option[0]}" in run(folder, "a.py", page).err
    assert "warning" not in run(folder, "a.py", page, *option).err


def test_a_problem_file_stays_one_under_any_name(folder):
    assert run(folder, "a.txt", f"x: {X}\ncausal: true").json["steps"]["weights"][0] == [1, 0]
    slip = f"tokns: [a, b]\nx: {X}\ncausal: true"
    assert "`tokens`" in cli("run", stdin=slip).err and "`tokens`" in run(folder, "a.txt", slip).err


PIECES = [
    *"[](){}=,;:$#%|\\\n\n 12-'→┌│┘&",
    *("X", "Q", "K", "W_Q", "q1", "k_0", "A", " = ", "[[1, 2]]", "[1, 2]", "c(1, 2)", "```\n"),
    *("np.array(", "matrix(", "\\begin{bmatrix}", "\\end{bmatrix}", "\\\\", "^T", "[,1]", "[1,]"),
]


@settings(max_examples=400)
@given(
    st.sampled_from(["", *PAGES.values()]),
    st.lists(st.sampled_from(PIECES), max_size=12),
    st.data(),
)
def test_any_page_gives_a_result_or_a_clear_error(page, pieces, data):
    at = data.draw(st.integers(0, len(page)))
    outcome = cli("check", "-", stdin=page[:at] + "".join(pieces) + page[at:])
    assert outcome.status in (0, 1) or "error: " in outcome.err


X_ONLY = "X = np.array([[1, 0], [1, 1]])\n"
PROJECTED = X_ONLY + "".join(f"W_{n} = np.array([[1, 0], [2, 1]])\n" for n in "QKV")


@pytest.mark.parametrize(
    ("page", "warning"),
    [
        (X_ONLY + "S = X @ X.T / np.sqrt(2)", None),
        (PROJECTED + "A = softmax(Q @ K.T)", "not understood"),
        (PROJECTED + "Q = H @ W_Q", "not understood"),
        (PROJECTED + "V = X", "no step"),
        (X_ONLY + "Y = nn.MultiheadAttention(2, 1)(X, X, X)", "not understood"),
        (X_ONLY + "for i in range(2): X[i] += 1", "changed here"),
        (
            PROJECTED + "Q, K, V = X @ W_Q, X @ W_K, X @ W_V\nA = softmax(Q @ K.T / np.sqrt(2))",
            None,
        ),
        (PROJECTED + "Q = np.dot(X, W_Q)\nK = X.dot(W_K)\nS = Q @ K.T / 2 ** 0.5", None),
        (X_ONLY + "Q = K = V = X\nquery = X[1]\nA = softmax(Q @ K.T)", None),
    ],
)
def test_a_page_whose_own_formulas_differ_is_told_so(folder, page, warning):
    (folder / "a.py").write_text(page)
    told = cli("run", "a.py").err
    assert warning in told if warning else "warning" not in told and "error" not in told


@pytest.mark.parametrize(
    "page",
    [
        "X = ［［1，0］，［1，1］］",
        "In [1]: X = np.array([[1, 0],\n   ...:               [1, 1]])",
        r"$x_1 = \begin{bmatrix}1\\0\end{bmatrix}$, $x_2 = \begin{bmatrix}1\\1\end{bmatrix}$",
    ],
)
def test_full_width_brackets_prompts_and_column_vectors(folder, page):
    (folder / "a.md").write_text(page, "utf-8")
    assert cli("run", "a.md", "--json").json["steps"]["x"] == X


@pytest.mark.parametrize(
    ("factor", "expected"),
    [
        ("{} / 10", [[0.1, 0.2], [0.3, 0.4]]),
        ("{}.T", [[1, 3], [2, 4]]),
        ("2 * {}", [[2, 4], [6, 8]]),
    ],
)
def test_an_input_is_its_whole_value(folder, factor, expected):
    page = f"{X_ONLY}W_Q = W_K = {factor.format('np.array([[1, 2], [3, 4]])')}"
    assert run(folder, "a.py", page).json["problem"]["w_q"] == expected


@pytest.mark.parametrize(
    "page",
    [
        "Q = [1 0 1 0]   K = [1 1 1 0]\n    [1 1 1 1]       [2 1 2 2]",
        "    ⎡1 0 1 0⎤\nQ = ⎢       ⎥\n    ⎣1 1 1 1⎦\n\n"
        "K = ⎡1 1 1 0⎤\n    ⎢       ⎥\n    ⎣2 1 2 2⎦",
        f"Let Q =\n   a b c d\n  [1 0 1 0]\n  [1 1 1 1]\n\nK = {K}",
        f"Q =\n      a b c d\ncat  [1 0 1 0]\nsat  [1 1 1 1]\n\nK = {K}",
        f"Q = {Q}\n$$K = \\frac{{1}}{{2}}\n\\begin{{bmatrix}}2&2&2&0\\\\4&2&4&4\\end{{bmatrix}}$$",
    ],
)
def test_matrices_as_courses_print_them(folder, page):
    outcome = run(folder, "a.md", page)
    assert outcome.json["steps"]["scores"] == SCORES and "warning" not in outcome.err


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("softmax(QK^T) V", {"scale": "none"}),
        ("\\text{softmax}\\left(\\frac{Q K^\\top}{8}\\right) V", {"scale": 0.125}),
        ("softmax(QK^T / \\sqrt{d_k}) V", {}),
    ],
)
def test_a_formula_settles_the_scale(folder, formula, keys):
    problem = {"q": Q, "k": K, "v": [[2, 0], [1, 3]], **keys}
    expected = cli("run", "--json", stdin=problem).json["result"]
    assert run(folder, "a.md", f"{GIVEN}$Z = {formula}$").json["result"] == expected


def test_check_says_where_the_page_does_not_scale(folder):
    (folder / "a.md").write_text(GIVEN + "$A = softmax(QK^T) = [[0.12, 0.88], [0.02, 0.98]]$")
    outcome = cli("check", "a.md")
    assert outcome.status == 0 and "followed as it is: not scaled (line 3)" in outcome.prose


@pytest.mark.parametrize("after", ["", " \\oplus"])
def test_a_matrix_that_went_unmarked_is_named(folder, after):
    (folder / "a.md").write_text(f"{GIVEN}S = {SCORES}\n\nB_other = [[9, 8], [7, 6]]{after}")
    said = cli("check", "a.md").prose
    assert "B_other" in said and "Every answer is correct" not in said


def test_a_product_over_several_lines_ends_in_its_answer(folder):
    page = "Q = [[1, 0], [1, 1]]\nK = [[1, 2], [3, 4]]\n"
    page += "S = [1 0] · [1 3] = [1 3]\n    [1 1]   [2 4]   [3 7]"
    assert run(folder, "a.md", page, command="check").json["correct"]


def test_a_decoder_state_is_the_query(folder):
    page = "h_1 = [1, 0]\nh_2 = [0, 1]\n\nand s = [0, 0], with $e_i = s \\cdot h_i$."
    assert run(folder, "a.md", page).json["result"] == [[0.5, 0.5]]


@pytest.mark.parametrize(
    "page",
    [
        "x = [1, 3]\n\nLayerNorm(x) = [-1.00, 1.00]",
        "x = [1, 3], γ = [2, 1], β = [0, 1]\n\ny = LayerNorm(x) = [-2.00, 2.00]",
        "x = [1, -2]\nW_1 = [[1, 0], [0, 1]]\nW_2 = [[2], [3]]\n\ny = max(0, x W_1) W_2 = [[2]]",
    ],
)
def test_a_norm_or_a_feed_forward_layer_alone(folder, page):
    outcome = run(folder, "a.md", page, command="check")
    assert outcome.json["correct"] and "no attention" in outcome.err


@pytest.mark.parametrize(
    "page",
    [
        "Q = [[1, 0, 1, 0],   ← I\n     [1, 1, 1, 1]]   (the verb)\n" + f"K = {K}",
        "Q = [1, 0, 1, 0], [1, 1, 1, 1]; K = [1, 1, 1, 0], [2, 1, 2, 2]",
        "| Token | Query | Key |\n|---|---|---|\n| I | [1, 0, 1, 0] | [1, 1, 1, 0] |\n"
        "| see | [1, 1, 1, 1] | [2, 1, 2, 2] |",
        "Q = [[1, 0, 1, 0],   K = [[1, 1, 1, 0],\n     [1, 1, 1, 1]]        [2, 1, 2, 2]]",
        f"$K = {K}$, $Q = \\begin{{bmatrix}}1&amp;0&amp;1&amp;0\\\\1&1&1&1\\end{{bmatrix}}$",
    ],
)
def test_remarks_and_neighbours_of_rows(folder, page):
    assert run(folder, "a.md", page).json["steps"]["scores"] == SCORES


def test_printed_numbers_show_a_mask_and_hint_at_a_scale(folder):
    masked = run(folder, "a.md", GIVEN + "masked = [[1, -inf], [1.5, 3.5]]")
    assert masked.json["steps"]["weights"][0] == [1, 0]
    assert "--scale" in run(folder, "a.md", GIVEN + "We find [0.018, 0.982].").err


def test_one_head_is_not_taken_for_two_by_chance(folder):
    page = f"X = {X}\nW_Q = I\nW_K = [[0, 1], [1, 0]]\nA = softmax(QK^T/√d_k)"
    assert "one head" in run(folder, "a.md", page).err


@pytest.mark.parametrize(
    ("rest", "told"),
    [("B = [[1, 2], [3, 4]]", "confirm this reading"), ("Project with W_Q.", "weight matrices")],
)
def test_a_reading_that_nothing_confirms_is_doubted(folder, rest, told):
    assert told in run(folder, "a.md", f"X = {X}\n\n{rest}").err


def test_scaled_scores_may_be_called_scores(folder):
    page = GIVEN + "Divide by √d_k = √4 = 2.\n\nscores = [[1, 2], [1.5, 3.5]]"
    outcome = run(folder, "a.md", page, command="check")
    assert outcome.json["correct"] and "warning" not in outcome.err


@pytest.mark.parametrize(
    ("name", "lines", "step", "expected"),
    [
        (
            "a.md",
            ["h_1 = [1, 0]", "h_2 = [0, 2]", "h_3 = [1, 1]", "s = [2, 1]"],
            "scores",
            [2, 2, 3],
        ),
        ("a.md", ["x = [1, 3]", "γ = [2, 2]", "β = [1, 1]", "y = LayerNorm(x)"], "norm1", [-1, 3]),
        ("a.md", ["x = [1, 3]", "gamma = [2, 2]", "beta = [1, 1]"], "norm1", [-1, 3]),
        ("a.R", ["Q <- matrix(c(1,0,0,2),2)", "K <- matrix(c(1,3,1,0),2)"], "scores", [1, 3]),
        (
            "a.md",
            ["We normalise later.", "", "Tokens:", "α → [1, 0]", "β → [½, 2]", "γ → [⅕, 1]"],
            "scores",
            [1, 0.5, 0.2],
        ),
    ],
)
def test_neighbouring_lines_of_variables_or_of_tokens(folder, name, lines, step, expected):
    (folder / name).write_text("\n".join(lines), "utf-8")
    first_row = cli("run", name, "--json").json["steps"][step][0]
    assert first_row == pytest.approx(expected, abs=1e-4)
