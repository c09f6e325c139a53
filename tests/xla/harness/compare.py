"""What it means for two lists of results to agree."""

import numpy as np

from .data import plain

# From the coarsest type to the finest.
_TOLERANCES = {
    "bfloat16": 3e-2,
    "float16": 5e-3,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-10,
    "complex128": 1e-10,
}


def default_tolerance(arrays):
    present = {np.asarray(array).dtype.name for array in arrays}
    return next((tol for name, tol in _TOLERANCES.items() if name in present), 0.0)


def assert_close(got, want, tol=None, atol=None):
    """Two lists of arrays have the same types and shapes, and nearly the same values.

    Integers and booleans must be equal. `tol` is relative, and absolute too unless `atol` is given.
    """
    __tracebackhide__ = True
    assert len(got) == len(want), f"{len(got)} results, expected {len(want)}"
    tol = default_tolerance(want) if tol is None else tol
    for index, (ours, theirs) in enumerate(zip(map(plain, got), map(plain, want), strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            f"result {index} is {ours.dtype}{list(ours.shape)}, "
            f"expected {theirs.dtype}{list(theirs.shape)}"
        )
        if theirs.dtype.name == "bool" or "int" in theirs.dtype.name:
            same = ours == theirs
        else:
            wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
            with np.errstate(all="ignore"):
                pair = ours.astype(wide), theirs.astype(wide)
                same = np.isclose(*pair, tol, tol if atol is None else atol, equal_nan=True)
        if not same.all():
            wrong = [tuple(at.tolist()) for at in np.argwhere(~same)]
            shown = "; ".join(f"{list(at)} is {ours[at]}, not {theirs[at]}" for at in wrong[:4])
            raise AssertionError(f"result {index}: {len(wrong)} of {same.size} differ: {shown}")
