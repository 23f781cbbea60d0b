"""Logistic regression on raw columns: is a penguin male, given its measurements?"""

from pathlib import Path

import numpy as np

import talweg as tw

table = np.genfromtxt(Path(__file__).with_name("penguins.csv"), delimiter=",", dtype=str)
rows = table[1:][(table[1:] != "NA").all(axis=1)]
sizes, male = rows[:, 2:6].astype(float), rows[:, 6] == "male"


def cost(w, x, y):
    """The negative log-likelihood of one penguin."""
    score = x @ w["weights"] + w["bias"]
    return np.logaddexp(0, score) - y * score


result = tw.minimize(cost, {"weights": np.zeros(4), "bias": 0.0}, data=(sizes, male))
print("The weights are those of", ", ".join(table[0, 2:6]))
print(result.summary("likelihood"))
