"""Writes src/ops/math/fits.h: the polynomials behind the special functions.

    python3 scripts/fit_polynomials.py > src/ops/math/fits.h

Needs mpmath. Each polynomial interpolates its function at Chebyshev nodes, and has the least degree
at which the relative error is below half a unit in the last place.
"""

import dataclasses
import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 50

Real = Any  # mpmath has no type annotations.


@dataclasses.dataclass
class Fit:
    name: str
    meaning: str
    low: float
    high: float
    function: Callable[[Real], Real]


def scaled_erfc(v: Real) -> Real:
    x = 4 / v - 4
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(x)  # log(1 - x), which x itself is too close to 1 to give.
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / x


def lgamma_ratio(v: Real) -> Real:
    x = mp.exp(v)
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def dawson_ratio(x: Real) -> Real:
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x) * (1 + 2 * x * x) / x


def expint_ratio(x: Real) -> Real:
    return (mp.ei(x) - mp.log(x)) * mp.exp(-x) * (1 + x)


def fresnel(x: Real) -> Real:
    return mp.mpc(mp.fresnelc(x), mp.fresnels(x))


def fresnel_envelope(v: Real) -> Real:
    return (fresnel(1 / v) - mp.mpc(1, 1) / 2) * mp.expjpi(-1 / (2 * v * v)) / v


def bessel_fits(n: int) -> list[Fit]:
    def in_square(name: str, meaning: str, limit: int, function: Callable[[Real], Real]) -> Fit:
        return Fit(f"kBessel{name}", f"{meaning}, in x^2", 0, limit**2, lambda v: function(v**0.5))

    def in_inverse(name: str, meaning: str, limit: int, function: Callable[[Real], Real]) -> Fit:
        def scaled(v: Real) -> Real:
            return function(1 / v - 4) * mp.sqrt(1 / v - 4)

        return Fit(
            f"kBessel{name}", f"{meaning} sqrt(x), in 1 / (x + 4)", 0, 1 / (limit + 4), scaled
        )

    def i(x: Real) -> Real:
        return mp.besseli(n, x)

    def j(x: Real) -> Real:
        return mp.besselj(n, x)

    def wave(x: Real) -> Real:
        return mp.hankel1(n, x) * mp.expj(-x)

    return [
        in_square(f"I{n}Near", f"I{n}(x) / x^{n}", 4, lambda x: i(x) / x**n),
        in_inverse(f"I{n}Far", f"I{n}(x) exp(-x)", 4, lambda x: i(x) * mp.exp(-x)),
        in_square(
            f"K{n}Near",
            f"(K{n}(x) {'+-'[n]} log(x) I{n}(x)) x^{n}",
            2,
            lambda x: (mp.besselk(n, x) + (-1) ** n * mp.log(x) * i(x)) * x**n,
        ),
        in_inverse(f"K{n}Far", f"K{n}(x) exp(x)", 2, lambda x: mp.besselk(n, x) * mp.exp(x)),
        in_square(f"J{n}Near", f"J{n}(x) / x^{n}", 4, lambda x: j(x) / x**n),
        in_square(
            f"Y{n}Near",
            f"(Y{n}(x) - 2 / pi log(x) J{n}(x)) x^{n}",
            4,
            lambda x: (mp.bessely(n, x) - 2 / mp.pi * mp.log(x) * j(x)) * x**n,
        ),
        in_inverse(f"H{n}Real", f"Re((J{n} + i Y{n}) exp(-ix))", 4, lambda x: wave(x).real),
        in_inverse(f"H{n}Imag", f"Im((J{n} + i Y{n}) exp(-ix))", 4, lambda x: wave(x).imag),
    ]


DAWSON = "D(x) (1 + 2x^2) / x"
EXPINT = "(Ei(x) - log(x)) exp(-x) (1 + x)"
ENVELOPE = "x (C(x) + i S(x) - (1 + i) / 2) exp(-i pi x^2 / 2)"
FITS = [
    Fit("kErfc", "(1 + 2x) exp(x^2) erfc(x), in 4 / (x + 4)", 1 / 8, 1, scaled_erfc),
    Fit("kErfInvCenter", "erfinv(x) / x, in w = -log(1 - x^2)", 0, 6, erfinv_ratio),
    Fit(
        "kErfInvTail",
        "erfinv(x) / (x sqrt(w)), in w^(-1/4)",
        3 / 16,
        41 / 64,
        lambda v: erfinv_ratio(v**-4) * v**2,
    ),
    Fit("kLgamma", "lgamma(x) / ((x - 1) (x - 2)), in log(x)", 0, 17 / 8, lgamma_ratio),
    Fit("kDawsonNear", f"{DAWSON}, in 4 / (x + 4)", 3 / 8, 1, lambda v: dawson_ratio(4 / v - 4)),
    Fit("kDawsonFar", f"{DAWSON}, in 1 / x^2", 0, 1 / 40, lambda v: dawson_ratio(v**-0.5)),
    Fit("kExpintNear", f"{EXPINT}, in 8 / (x + 8)", 3 / 16, 1, lambda v: expint_ratio(8 / v - 8)),
    Fit("kExpintFar", f"{EXPINT}, in 1 / x", 0, 1 / 32, lambda v: expint_ratio(1 / v)),
    Fit(
        "kDilogarithm", "Li2(1 - exp(-u)) / u", 0, 0.75, lambda u: mp.polylog(2, -mp.expm1(-u)) / u
    ),
    Fit("kFresnelCos", "C(x) / x, in x^4", 0, 16, lambda v: fresnel(v**0.25).real / v**0.25),
    Fit("kFresnelSin", "S(x) / x^3, in x^4", 0, 16, lambda v: fresnel(v**0.25).imag / v**0.75),
    Fit("kFresnelReal", f"Re({ENVELOPE}), in 1 / x", 0, 0.5, lambda v: fresnel_envelope(v).real),
    Fit("kFresnelImag", f"Im({ENVELOPE}), in 1 / x", 0, 0.5, lambda v: fresnel_envelope(v).imag),
    *bessel_fits(0),
    *bessel_fits(1),
]
NODES = 80


def chebyshev_series(values: list[Real], angles: list[Real]) -> list[Real]:
    return [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]


def powers(series: list[Real], radius: Real) -> list[Real]:
    """The coefficients of sum(series[k] T_k(u / radius)) as a polynomial in u, highest first."""
    total = [mp.mpf(0)] * len(series)
    before, current = [0, 1], [1]  # T_-1 is T_1.
    for weight in series:
        for power, factor in enumerate(current[: len(series)]):
            total[power] += weight * factor
        padded = before + [0, 0]
        before, current = current, [2 * a - b for a, b in zip([0] + current, padded, strict=False)]
    return [factor / radius**power for power, factor in enumerate(total)][::-1]


def declarations(fit: Fit) -> str:
    center, radius = (fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [fit.function(center + radius * mp.cos(angle)) for angle in angles]
    series = chebyshev_series(values, angles)
    sizes = [abs(value) for value in values]
    least = max(min(sizes), max(sizes) / 16)  # Near a zero, only the absolute error can be small.
    lines = [f"// {fit.meaning}, from {fit.low} to {fit.high}."]
    for suffix, bits, digits in (("32", 24, 9), ("64", 53, 17)):
        count = next(n for n in range(NODES - 4) if mp.norm(series[n:], 1) < least / 2**bits)
        numbers = ", ".join(f"{float(c):.{digits - 1}e}" for c in powers(series[:count], radius))
        lines.append(f"inline constexpr double {fit.name}{suffix}[] = {{")
        lines += textwrap.wrap(
            numbers + "};", 100, initial_indent=" " * 4, subsequent_indent=" " * 4
        )
    lines.append(f"inline constexpr Fit {fit.name} = {{{center}, {fit.name}32, {fit.name}64}};")
    return "\n".join(lines)


def main() -> None:
    print("// Written by scripts/fit_polynomials.py.\n#pragma once\n")
    print('#include "ops/math/polynomial.h"\n\nnamespace trestle::ops::fits {\n')
    print("// clang-format off")
    print("\n\n".join(declarations(fit) for fit in FITS))
    print("// clang-format on\n\n}  // namespace trestle::ops::fits")


if __name__ == "__main__":
    main()
