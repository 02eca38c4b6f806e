"""Every Attention case that the onnx package generates, an item of the batch at a time."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import attncalc

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # other operators' generators overflow on purpose
    CASES = [case for case in collect_testcases("Attention") if "expanded" not in case.name]

TOLERANCE = {"float32": 2e-6, "float16": 2e-3, "bfloat16": 2e-2}  # of the expected values' type
# What each qk_matmul_output_mode holds: the first of these steps that happens.
INTERMEDIATES = {
    0: ("scaled",),
    1: ("capped", "scaled"),
    2: ("masked", "biased", "capped", "scaled"),
    3: ("weights",),
}


def side_by_side(item):
    """[heads, tokens, width] as [tokens, heads × width]."""
    item = item.astype(np.float64)
    return item if item.ndim == 2 else np.concatenate(item, axis=1)


def problem_of(inputs, options, item):
    problem = {name.lower(): side_by_side(inputs[name][item]) for name in "QKV"}
    problem["heads"] = options.get("q_num_heads", inputs["Q"].shape[1])
    problem["kv_heads"] = options.get("kv_num_heads", inputs["K"].shape[1])
    offset = 0
    if "past_key" in inputs:
        offset = inputs["past_key"].shape[2]
        for name, past in (("k", "past_key"), ("v", "past_value")):
            problem[name] = np.vstack([side_by_side(inputs[past][item]), problem[name]])
    queries, keys = len(problem["q"]), len(problem["k"])
    keep = np.ones((problem["heads"], queries, keys), dtype=bool)
    if "attn_mask" in inputs:
        mask = inputs["attn_mask"]
        mask = np.broadcast_to(mask, (len(inputs["Q"]), *keep.shape[:2], mask.shape[-1]))[item]
        keep[..., mask.shape[-1] :] = False  # a short mask is padded with hidden keys
        if mask.dtype == bool:
            keep[..., : mask.shape[-1]] = mask
        else:
            problem["score_bias"] = np.zeros(keep.shape)
            problem["score_bias"][..., : mask.shape[-1]] = mask.astype(np.float64)
    if "nonpad_kv_seqlen" in inputs:
        length = int(inputs["nonpad_kv_seqlen"][item])
        keep[..., length:], offset = False, length - queries
    if not keep.all():
        problem["keep"] = keep
    sides = {side: options.get(f"{side}_window_size", -1) for side in ("left", "right")}
    if window := {side: size for side, size in sides.items() if size >= 0}:
        problem |= {"window": window, "offset": offset}
    if options.get("is_causal"):
        problem |= {"causal": True, "offset": offset}
    return problem | {name: options[name] for name in ("scale", "softcap") if name in options}


def test_all_the_cases_are_there():
    assert len(CASES) == 93


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    (node,) = case.model.graph.node
    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    given, wanted = case.data_sets[0]
    inputs = dict(zip(filter(None, node.input), given, strict=True))
    outputs = dict(zip(filter(None, node.output), wanted, strict=True))
    tolerance = TOLERANCE[str(outputs["Y"].dtype)]
    for item in range(len(inputs["Q"])):
        problem = problem_of(inputs, options, item)
        worked = attncalc.run(problem)
        np.testing.assert_allclose(worked.result, side_by_side(outputs["Y"][item]), atol=tolerance)
        for head, expected in enumerate(outputs.get("qk_matmul_output", [[]] * (item + 1))[item]):
            prefix = f"head{head + 1}." if problem["heads"] > 1 else ""
            names = INTERMEDIATES[options.get("qk_matmul_output_mode", 0)]
            step = next(worked.steps[prefix + n] for n in names if prefix + n in worked.steps)
            np.testing.assert_allclose(step, expected.astype(np.float64), atol=tolerance)
