"""A growing trend and a wave of unknown period, for the weekly CO₂ readings at Mauna Loa.

The readings are Keeling and Whorf's, from 1958 to 2001, as statsmodels bundles them.
"""

import numpy as np
from matplotlib import pyplot
from statsmodels.datasets import co2

import talweg as tw

readings = co2.load().data["co2"].dropna()
years = np.asarray((readings.index - np.datetime64("1980-01-01")).days / 365.25)


def level(w, t):
    angle = 2 * np.pi * t / w["period"]
    wave = w["sine"] * np.sin(angle) + w["cosine"] * np.cos(angle)
    return w["base"] + w["excess"] * np.exp(w["growth"] * t) + wave


start = {"base": 280, "excess": 50, "growth": 0.02, "sine": 1, "cosine": 1, "period": 1}
result = tw.minimize(lambda w, t, ppm: (level(w, t) - ppm) ** 2, start, data=(years, readings))
print(result.summary(None))  # Successive readings are correlated, so no standard errors apply.

ax = tw.plot.fitted(lambda year: level(result.params, year - 1980), years + 1980, readings)
ax.set(xlabel="year", ylabel="CO₂ (ppm)")
pyplot.show()
