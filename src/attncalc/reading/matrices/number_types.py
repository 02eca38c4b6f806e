"""The floating-point types that programs work in, and other libraries' tensors as NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from attncalc.engine import Array


class NumberType(NamedTuple):
    name: str
    epsilon: float  # the gap between 1 and the next number
    smallest: float  # above 0
    code: int  # stands for it in place of an answer's count of decimals


FLOAT32 = NumberType("float32", 2.0**-23, 2.0**-126, 99)
FLOAT16 = NumberType("float16", 2.0**-10, 2.0**-24, 100)
BFLOAT16 = NumberType("bfloat16", 2.0**-7, 2.0**-126, 101)


class Bfloat16(Array):
    """Values that were bfloat16. NumPy has no such type, so they are held as float32."""


def widened(bits: Array) -> Array:
    """The bits of a bfloat16 are the upper half of a float32's."""
    return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)


def stated_type(values: Array) -> NumberType:
    """A wider type counts as float32, since code often takes its softmax or its angles in that."""
    if isinstance(values, Bfloat16):
        return BFLOAT16
    return FLOAT16 if values.dtype == np.float16 else FLOAT32


def type_shown_by(values: Array) -> NumberType:
    """That of a result which may have been widened to be saved, as `.float()` does."""
    fractions, _ = np.frexp(values.astype(np.float64))
    for kind in (BFLOAT16, FLOAT16):
        digits = fractions * (2 / kind.epsilon)
        if not (digits % 1).any():
            # Short numbers such as 35 or 0.375 fit every type, and so tell of none.
            return kind if ((digits % 8 != 0) & (values * 16 % 1 != 0)).any() else FLOAT32
    return FLOAT32


def as_array(tensor: Any) -> Array:
    """From NumPy, PyTorch or JAX, none of which is imported for it."""
    if isinstance(tensor, Bfloat16):
        return tensor
    is_bfloat16 = str(getattr(tensor, "dtype", "")).endswith("bfloat16")
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        tensor = (tensor.float() if is_bfloat16 else tensor).numpy(force=True)
    return np.asarray(tensor, np.float32).view(Bfloat16) if is_bfloat16 else np.asarray(tensor)
