"""NIST's nonlinear regression problems on default settings: `python benchmarks/nist.py FOLDER`.

FOLDER holds any of the 27 .dat files of the Statistical Reference Datasets. Each is fitted from
both of its starts. "Digits" are those in which the worst parameter agrees with its certified
value, of which there are 11. SciPy's `curve_fit` gets the same runs, on its default settings.
"""

import argparse
import re
import time
import warnings
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy.optimize import curve_fit

import talweg as tw


def chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def lanczos(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def gauss(b, x):
    peaks = [b[k] * exp(-((x - b[k + 1]) ** 2) / b[k + 2] ** 2) for k in (2, 5)]
    return b[0] * exp(-b[1] * x) + peaks[0] + peaks[1]


def cubics(b, x):
    above = b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3
    return above / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def enso(b, x):
    cycles = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubics,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),  # of log(y)
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": cubics,
}


def read(path):
    """The columns start 1, start 2, certified value and its error; then x, and y."""
    text = path.read_text()
    table = np.array([line.split() for line in re.findall(r"^\s*b\d+\s*=(.*)", text, re.M)], float)
    first = int(re.search(r"Data\s+\(lines\s+(\d+)", text)[1])
    rows = np.loadtxt(text.splitlines()[first - 1 :])
    y = np.log(rows[:, 0]) if path.stem == "Nelson" else rows[:, 0]
    return table.T, rows[:, 1:].squeeze(), y


def files(folder):
    return [path for path in sorted(folder.glob("*.dat")) if path.stem in MODELS]


def fit(name, start, x, y):
    model = MODELS[name]
    return tw.minimize(lambda b, x, y: (model(b, x) - y) ** 2, start, (x, y))


def fit_with_scipy(name, start, x, y):
    try:
        return curve_fit(lambda x, *b: MODELS[name](b, x), x.T, y, start)[0]
    except RuntimeError:  # It found no minimum.
        return np.nan


def digits(found, certified):
    error = np.max(np.abs(found - certified) / np.abs(certified))
    return float(np.clip(-np.log10(max(error, 1e-11)), 0, 11)) if np.isfinite(error) else 0.0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    paths = files(folder)
    if not paths:
        parser.error(f"{folder} holds none of NIST's nonlinear regression files.")
    warnings.simplefilter("ignore")
    print("problem   start  status     iterations      ms  digits  digits of errors")
    scores, peer = [], []
    for path in paths:
        (*starts, certified, errors), x, y = read(path)
        for number, start in enumerate(starts, 1):
            began = time.perf_counter()
            result = fit(path.stem, start, x, y)
            elapsed = 1e3 * (time.perf_counter() - began)
            scores.append(digits(result.params, certified))
            peer.append(digits(fit_with_scipy(path.stem, start, x, y), certified))
            print(
                f"{path.stem:<9} {number:>5}  {result.status:<10} {result.iterations:>10} "
                f"{elapsed:>7.1f} {scores[-1]:>7.1f} "
                f"{digits(result.standard_errors('least_squares'), errors):>17.1f}"
            )
    for who, each in ("talweg", scores), ("curve_fit", peer):
        good = sum(score >= 4 for score in each)
        print(f"{who}: {good} of {len(each)} runs have 4 digits; the mean is {np.mean(each):.2f}.")


if __name__ == "__main__":
    main()
