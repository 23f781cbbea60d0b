"""Curve fits from starts of all ones, in the units of instruments: python -m benchmarks.instruments

A fit is right if its cost is within 1e-6 of the one that SciPy reaches from the true parameters.
"""

# ruff: noqa: E501
import sys
import time
import warnings

import numpy as np
from scipy import optimize, special

import talweg as tw

exp, log, sqrt, grid, decades = np.exp, np.log, np.sqrt, np.linspace, np.geomspace

# The model, where it is measured, and typical parameters.
CURVES = {
    "fluorescence decay": (lambda t, a, tau, b: a * exp(-t / tau) + b, grid(0, 5e-8, 80), (9e3, 4e-9, 50)),
    "radioactive decay": (lambda t, a, k: a * exp(-k * t), grid(60, 7200, 40), (5e4, 6e-4)),
    "cooling": (lambda t, a, b, k: a + b * exp(-k * t), grid(0, 1800, 50), (295, 70, 2e-3)),
    "emission line": (lambda x, a, m, s, b: a * exp(-((x - m) ** 2) / (2 * s**2)) + b, grid(640, 670, 90), (2400, 656, 1.2, 300)),
    "Raman line": (lambda x, a, m, g, b: a * g**2 / ((x - m) ** 2 + g**2) + b, grid(480, 560, 100), (8e3, 520, 3, 200)),
    "enzyme": (lambda s, v, k: v * s / (k + s), decades(1e-6, 1e-3, 16), (3e-7, 5e-5)),
    "dose response": (lambda c, b, t, e, h: b + (t - b) / (1 + (e / c) ** h), decades(1e-10, 1e-5, 24), (200, 3e4, 4e-8, 1.2)),
    "growth": (lambda t, k, r, m: k / (1 + exp(-r * (t - m))), grid(1900, 2020, 40), (3e8, 0.04, 1960)),
    "Arrhenius": (lambda t, a, e: a * exp(-e / (8.314 * t)), grid(290, 360, 15), (2e7, 5e4)),
    "allometry": (lambda m, a, b: a * m**b, decades(20, 4e6, 30), (0.02, 0.75)),
    "diode": (lambda v, i, n: i * (exp(v / (0.02585 * n)) - 1), grid(0.3, 0.65, 30), (2e-10, 1.6)),
    "two lifetimes": (lambda t, a, k, b, m: a * exp(-k * t) + b * exp(-m * t), grid(0, 600, 120), (800, 0.05, 200, 0.005)),
    "charging": (lambda t, v, tau: v * (1 - exp(-t / tau)), grid(0, 2e-3, 50), (3.3, 4.7e-4)),
    "melting": (lambda t, a, b, m, w: a + b / (1 + exp((m - t) / w)), grid(300, 370, 70), (0.8, 0.25, 335, 2.5)),
    "oral dose": (lambda t, a, k, m: a * (exp(-k * t) - exp(-m * t)), grid(10, 1440, 20), (45, 2e-3, 0.03)),
    "low pass": (lambda f, g, c: g / sqrt(1 + (f / c) ** 2), decades(100, 1e6, 40), (20, 1.6e4)),
    "knife edge": (lambda x, p, m, w: p / 2 * special.erfc((x - m) / w), grid(11e3, 13e3, 40), (4e-3, 12.1e3, 240)),
    "inversion recovery": (lambda t, m, f, r: m * (1 - f * exp(-t / r)), decades(20, 5e3, 14), (1e6, 1.9, 850)),
    "Gompertz": (lambda t, a, b, c: a * exp(-b * exp(-c * t)), grid(0, 400, 35), (2600, 5, 0.015)),
    "stretched decay": (lambda t, a, tau, b: a * exp(-((t / tau) ** b)), decades(1e-5, 1, 50), (0.9, 3e-3, 0.6)),
    "ring-down": (lambda t, a, k, w: a * exp(-k * t) * np.cos(w * t), grid(0, 0.01, 150), (0.4, 300, 3100)),
    "vapour pressure": (lambda t, a, b, c: exp(a - b / (t + c)), grid(280, 370, 25), (23.2, 3816, -46)),
    "correlation": (lambda t, n, d: 1 / n / (1 + t / d) / sqrt(1 + t / (25 * d)), decades(1e-6, 1, 60), (12, 2e-4)),
    "black body": (lambda x, a, t: a / x**5 / (exp(1.4388e7 / (x * t)) - 1), grid(400, 2400, 60), (3e20, 3200)),
    "fatigue": (lambda n, a, b, c: a * n**b + c, decades(1e3, 1e7, 20), (2500, -0.25, 180)),
}  # fmt: skip


def problems(curves, seed):
    """Four of each curve, with other parameters and noise."""
    random = np.random.default_rng(seed)
    for name, (model, x, typical) in curves.items():
        for _ in range(4):
            # A position within the measured range moves by a part of that range.
            spread = [min(abs(p), np.ptp(x)) if x[0] < p < x[-1] else abs(p) for p in typical]
            true = typical + 0.15 * random.uniform(-1, 1, len(typical)) * spread
            clean = model(x, *true)
            yield name, model, x, clean + random.normal(0, 0.01 * np.ptp(clean), len(x)), true


def outcome(fit, model, x, y, lowest):
    try:
        params = fit(model, x, y)[0]
    except (RuntimeError, ValueError):
        return "refused"
    return "right" if np.sum((model(x, *params) - y) ** 2) <= lowest * (1 + 1e-6) else "wrong"


def main(curves, seed):
    warnings.simplefilter("ignore")
    outcomes, seconds = {"talweg": [], "SciPy": []}, []
    for name, model, x, y, true in problems(curves, seed):
        best = optimize.curve_fit(model, x, y, true, xtol=1e-14, ftol=1e-14, maxfev=10**4)[0]
        lowest, began = np.sum((model(x, *best) - y) ** 2), time.process_time()
        outcomes["talweg"].append(found := outcome(tw.curve_fit, model, x, y, lowest))
        seconds.append(time.process_time() - began)
        outcomes["SciPy"].append(outcome(optimize.curve_fit, model, x, y, lowest))
        if found != "right":
            print(f"{name}: {found}")
    for who, found in outcomes.items():
        print(who, {what: found.count(what) for what in ("right", "wrong", "refused")})
    print(f"talweg's median is {1e3 * np.median(seconds):.1f} ms, of {sum(seconds):.1f} s in all.")


if __name__ == "__main__":
    main(CURVES, int(sys.argv[1]) if sys.argv[1:] else 0)
