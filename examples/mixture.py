"""Two normal distributions for the flippers of penguins, by maximum likelihood from many starts."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from scipy.stats import norm

import talweg as tw

lengths = np.genfromtxt(Path(__file__).with_name("penguins.csv"), delimiter=",", usecols=4)
lengths = lengths[~np.isnan(lengths)]


def log_density(w, length):
    parts = norm.logpdf(length, w["mean"], w["deviation"])
    return np.logaddexp(np.log(w["share"]) + parts[0], np.log(1 - w["share"]) + parts[1])


# The bound on the deviations keeps a component from collapsing onto a single length.
result = tw.minimize(
    lambda w, length: -log_density(w, length),
    {"share": 0.5, "mean": [180.0, 220.0], "deviation": [10.0, 10.0]},
    data=lengths,
    lower={"share": 0.01, "mean": 170, "deviation": 1},
    upper={"share": 0.99, "mean": 235, "deviation": 30},
    starts=8,
)
print(result.summary("likelihood"))
print("The starts ended at the costs", [round(end.cost, 4) for end in result.minima])

grid = np.linspace(165, 240, 200)
_, ax = pyplot.subplots()
ax.hist(lengths, bins=np.arange(168.5, 235, 3), density=True, color="lightgrey")
ax.plot(grid, [np.exp(log_density(result.params, length)) for length in grid])
ax.set(xlabel="flipper length (mm)", ylabel="density")
pyplot.show()
