"""Draw the manual's pictures: `python docs/pictures/make.py [FOLDER]`, by default into this one."""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image

import talweg as tw
from talweg import plot
from talweg.estimators import Classifier, Regressor

HERE = Path(__file__).resolve().parent
PENGUINS = np.genfromtxt(HERE.parents[1] / "examples/penguins.csv", delimiter=",", dtype=str)[1:]
PENGUINS = PENGUINS[PENGUINS[:, 5] != "NA"]
SPECIES, SIZES, MASS = PENGUINS[:, 0], PENGUINS[:, 2:5].astype(float), PENGUINS[:, 5].astype(float)


def square(w):
    return w**2


def trough(w):
    return w[0] ** 2 + 10 * w[1] ** 2


def rosenbrock(w):
    return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2


def four_pits(w):
    return (w[0] ** 2 + w[1] - 11) ** 2 + (w[0] + w[1] ** 2 - 7) ** 2 + w[0]


def squared_error(w, x, y):
    return (w["slope"] * x + w["intercept"] - y) ** 2


def panels(columns, width, height):
    return pyplot.subplots(1, columns, figsize=(width, height), layout="constrained")[1]


def valley():
    result = tw.minimize(rosenbrock, [-1.2, 1.0])
    return result.plot(ax=panels(1, 7.2, 3.8), xlim=(-1.7, 1.7), ylim=(-0.5, 1.5))


def hops():
    return tw.minimize(square, 5.0, learning_rate=0.1).plot(ax=panels(1, 5.6, 3.6))


def rates():
    return plot.compare(
        {f"rate {rate}": tw.minimize(square, 5.0, learning_rate=rate) for rate in (0.1, 0.6, 1.2)}
    )


def sweep():
    return plot.sweep(square, 5.0, max_iter=5, ax=panels(1, 6, 3.6))


def zigzag():
    return tw.minimize(trough, [10.0, 1.0], learning_rate="steepest").plot()


def batches():
    data = (SIZES[:, 2] - 200) / 10, MASS / 1000
    start, settings = {"slope": -1.0, "intercept": 0.0}, {"learning_rate": 0.1, "max_iter": 30}
    runs = {
        label: tw.minimize(squared_error, start, data, batch_size=size, tol=0, **settings)
        for label, size in (("all 342 rows", None), ("batches of 114", 114), ("single rows", 1))
    }
    return plot.compare(runs)


def minima():
    return tw.minimize(
        four_pits, [0.0, 0.0], lower=-5, upper=5, starts=14, learning_rate=0.005
    ).plot()


def history():
    def cost(w, x, y):
        return (x @ w["weights"] + w["bias"] - y) ** 2

    data = (SIZES - SIZES.mean(axis=0)) / SIZES.std(axis=0), MASS / 1000
    start, rate = {"weights": np.zeros(3), "bias": 0.0}, tw.rates.Cosine(0.3, steps=150)
    return tw.minimize(cost, start, data, method="adam", learning_rate=rate, max_iter=150).plot()


def fitted():
    axes, flipper = panels(3, 11, 3.4), SIZES[:, 2:]
    plot.fitted(Regressor().fit(flipper, MASS), flipper, MASS, axes[0])
    axes[0].set(xlabel="flipper length (mm)", ylabel="mass (g)")
    plot.residuals(MASS, Regressor().fit(SIZES, MASS).predict(SIZES), axes[1], target="mass (g)")
    bills = SIZES[:, :2]
    plot.confusion(
        SPECIES, Classifier().fit(bills, SPECIES).predict(bills), axes[2], target="species"
    )
    return axes


def boundary():
    bills = SIZES[:, :2]
    ax = plot.boundary(Classifier(hidden=16).fit(bills, SPECIES), bills, SPECIES, panels(1, 6.6, 4))
    ax.set(xlabel="bill length (mm)", ylabel="bill depth (mm)")
    return ax


def training():
    """The last example of the tutorial."""
    page, names = (HERE.parent / "tutorial.md").read_text(encoding="utf-8"), {"np": np, "tw": tw}
    exec(page.split("```python\n")[-1].split("```")[0], names)
    return plot.history(names["result"], panels(1, 6, 3.6))


def analysis():
    """The figure of the page of that name."""
    page, names = (HERE.parent / "analysis.md").read_text(encoding="utf-8"), {}
    code = "".join(block.split("```")[0] for block in page.split("```python\n")[1:])
    code = code.replace("examples/", f"{HERE.parents[1].as_posix()}/examples/")
    exec(code.rpartition("plot.save")[0], names)
    return names["figure"]


def main(folder):
    warnings.simplefilter("ignore", tw.ConvergenceWarning)
    descents = valley, hops, rates, sweep, zigzag, batches, minima, history
    for draw in (*descents, fitted, boundary, training, analysis):
        path = folder / f"{draw.__name__}.png"
        plot.save(draw(), path)
        with Image.open(path) as image:  # A palette makes the file a third of the size.
            small = image.convert("RGB").quantize(255, Image.Quantize.MEDIANCUT)
        small.save(path, optimize=True)
    rules = {"gd": 0.001, "momentum": 0.001, "adam": 0.1}
    runs = {
        name: tw.minimize(rosenbrock, [-1.2, 1.0], method=name, learning_rate=rate, max_iter=500)
        for name, rate in rules.items()
    }
    plot.animate(runs, folder / "race.gif")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE)
