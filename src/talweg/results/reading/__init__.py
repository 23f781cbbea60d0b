"""Reads from a cost's graph what it means as statistics, however it was written.

Take `np.sqrt(r @ r / n)`, with `r = mask * (X @ w - y)`. `normal_form` turns the product into a sum
of squares, and `written` strips the root. `terms` finds one array that is added up, with the weight
1/n. `squares` counts its elements that the mask leaves. `projections` finds that no degrees of
freedom were taken out of them, and `mixing` that each has its own noise. `factors` sees a mean,
which is no likelihood. `samples` makes each element an observation, and would ask `axes` whether a
second array holds the same ones.
"""
