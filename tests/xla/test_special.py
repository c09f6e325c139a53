"""Special functions, across their domains and outside them."""

import numpy as np
from harness import Op, table, uniform

EDGES = [np.nan, np.inf, -np.inf, 0, 1, -1]
MODIFIED_BESSELS = [f"Bessel{kind}{e}" for kind in ("I0", "I1", "K0", "K1") for e in ("", "e")]
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}


def values(dtype, *parts):
    return np.concatenate(parts).astype(dtype)


def grid(dtype, *axes):
    return np.meshgrid(*(np.array(axis, dtype) for axis in axes), indexing="ij")


def of_one_variable(dtype, tol):
    sizes = np.geomspace(1e-20, 1e20, 41)
    line = values(dtype, EDGES, sizes, -sizes, np.linspace(-9, 9, 73), np.linspace(9, 26, 18))
    # At zero and far from it, TensorFlow's kernels for some of these lose their digits or sign.
    moderate = line[(abs(line) < 30) & (line != 0)]
    tails = np.geomspace(np.finfo(dtype).tiny * 9, 0.5, 60)
    return [
        *(Op(op, line, tol=tol, atol=1e-36) for op in ("Erf", "Erfc", *MODIFIED_BESSELS)),
        *(Op(f"Bessel{kind}", moderate, tol=tol) for kind in ("J0", "J1", "Y0", "Y1")),
        *(Op(op, line, tol=tol) for op in ("Lgamma", "Digamma", "Expint")),
        *(Op(op, moderate, tol=tol) for op in ("FresnelSin", "FresnelCos", "Dawsn", "Spence")),
        Op("Ndtri", values(dtype, EDGES, [2], tails, np.linspace(0, 1, 65)), tol=tol),
        Op("Erfinv", values(dtype, EDGES, [2, 1 - 2**-20], np.linspace(-1, 1, 65)), tol=tol),
    ]


def of_several_variables(dtype, tol):
    positive = [0.01, 0.5, 1, 2, 3.7, 25]
    gamma = grid(dtype, [np.nan, -1, 0, *positive], [np.nan, np.inf, -1, 0, *positive])
    shifts = [np.nan, 0, -3, -0.25, -1.5, 0.01, 1, 7.5, 300]
    return [
        *(Op(op, *gamma, tol=tol) for op in ("Igamma", "Igammac", "IgammaGradA")),
        Op("RandomGammaGrad", *grid(dtype, [np.nan, -1, *positive], [0, -1, 0.7, 2, 9]), tol=tol),
        Op("Zeta", *grid(dtype, [np.nan, 0.5, 1, 1.1, 2, 3, 12.5], shifts), tol=tol),
        Op("Polygamma", *grid(dtype, [-1, 0, 0.5, 1, 2, 5], shifts), tol=tol),
        Op(
            "Betainc",
            *grid(dtype, [0, *positive], [np.nan, *positive], [-1, 0, 1e-3, 0.4, 0.9, 1, 2]),
            tol=tol,
        ),
    ]


test_special = table(
    [
        *(row for dtype, tol in TOLERANCES.items() for row in of_one_variable(dtype, tol)),
        *(row for t, tol in TOLERANCES.items() for row in of_several_variables(t, 20 * tol)),
        Op("Lgamma", uniform(9, high=9, dtype="float16")),
        Op("Digamma", uniform(0, 2)),
        Op("Igamma", uniform(3, 1, high=4), uniform(4, high=4)),
        Op("Betainc", np.float32(2), uniform(5, low=1, high=4), np.float32(0.3)),
        Op("Betainc", uniform(2), uniform(3), uniform(3), refused=r"\[2\]"),
    ]
)
