"""Complex rows, and sparse ones."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import talweg as tw
from talweg.data.table import Data

TRUE = np.array([20, 500, 2e-6])


def circuit(omega, series, parallel, capacity):
    return series + parallel / (1 + 1j * omega * parallel * capacity)


def misfit(w, omega, z):
    return np.sum(abs(circuit(omega, *w) - z) ** 2)


def measured(rows):
    omega = np.logspace(0, 5, rows)
    return omega, circuit(omega, *TRUE)


FORMS = {
    "array": lambda a: a,
    "strided": lambda a: np.repeat(a, 2)[::2],
    "columns": lambda a: np.asfortranarray(a.reshape(-1, 3)),
    "list": lambda a: a.tolist(),
    "objects": lambda a: a.astype(object),
    "series": pd.Series,
    "single": lambda a: a.astype(a.dtype.char.translate(str.maketrans("dD", "fF"))),
    "dask": lambda a: da.from_array(a, chunks=11),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_to_complex_rows(form):
    data = tuple(map(FORMS[form], measured(30)))
    result = tw.minimize(misfit, [10, 100, 1e-6], data, gradient="exact")
    assert result.converged
    np.testing.assert_allclose(result.params, TRUE, rtol=1e-6)


@pytest.mark.parametrize(
    ("rows", "gradient"), [(30, "finite differences"), (30, "exact"), (100_000, "exact")]
)
def test_every_back_end_reads_both_parts(rows, gradient):
    _, z = measured(rows)
    weights = np.linspace(1, 2, rows)

    def cost(w, z):
        return (w[0] - z.real) ** 2 + (w[1] - np.conj(z).imag) ** 2

    objective = tw.compile(cost, [0.0, 0.0], z, sample_weight=weights, gradient=gradient)
    mean = np.average(z, weights=weights)
    found = objective.value_and_gradient([0.0, 0.0])[1]
    np.testing.assert_allclose(found, [-2 * mean.real, 2 * mean.imag], rtol=1e-6)


def test_batches_of_complex_rows():
    z = np.full(5000, 3 - 4j)
    result = tw.minimize(
        lambda w, z: abs(complex(*w) - z) ** 2, [0.0, 0.0], z, method="adam", batch_size=16
    )
    np.testing.assert_allclose(result.params, [3, -4], rtol=1e-3)


def test_nan_in_either_part_is_a_gap():
    with pytest.raises(ValueError, match="data is NaN in row 1"):
        tw.minimize(lambda w, z: abs(w - z), 0.0, np.array([1j, complex(1, np.nan)]))


def test_pieces_of_sparse_rows_are_views():
    table = sparse.csr_array(np.arange(70.0).reshape(10, 7) % 3)
    pieces = [piece.tables[0] for piece in Data((table,), None).pieces(4)]
    np.testing.assert_array_equal(sparse.vstack(pieces).toarray(), table.toarray())
    assert all(np.shares_memory(piece.data, table.data) for piece in pieces)
