"""A way to call each function that has a rule."""

import math

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.optimize
import sklearn.metrics
from scipy import interpolate, ndimage, signal, special, stats
from scipy.spatial import distance

W = np.array([0.31, 0.83, 0.17, 0.64, 0.42, 0.95])
A = np.random.RandomState(0).randn(3, 3)
LONG = np.linspace(0, 1, 40) ** 2


def box(w):
    return w.reshape(2, 3)


def square(w):
    return A + np.outer(w[:3], w[3:])


def positive(w):
    return square(w) @ square(w).T + np.eye(3)


def parts(z):
    return np.array([z.real, z.imag])


def changed(change):
    def function(w):
        a = square(w)
        change(a, w)
        return a

    return function


# How to call each function f, by module and names.
# ruff: noqa: E501
# fmt: off
CALLS = [
    (np, """negative positive absolute fabs square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin
     cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh reciprocal sinc deg2rad radians
     rad2deg degrees conjugate conj real imag angle i0 isnan isinf isfinite logical_not nan_to_num array copy
     asarray asanyarray ascontiguousarray zeros_like ones_like atleast_1d atleast_2d atleast_3d
     ediff1d diff size ndim shape isscalar iscomplexobj""", lambda f, w: f(w)),
    (np, "empty_like", lambda f, w: f(w).shape),
    (np, "empty", lambda f, w: f(3).size * w),
    (np, "arccosh", lambda f, w: f(w + 1)),
    (np, "sinc", lambda f, w: f(w - 0.31)),
    (np, "floor ceil rint trunc fix sign round around", lambda f, w: f(7 * w - 3)),
    (np, """add subtract multiply divide floor_divide remainder fmod power float_power maximum
     minimum fmax fmin arctan2 hypot logaddexp copysign less less_equal greater greater_equal equal
     not_equal isclose allclose logical_and logical_or logical_xor dot matmul inner vdot outer kron cross
     append convolve correlate polyval trapezoid trapz cov corrcoef""", lambda f, w: f(w[:3], w[3:] - 0.5)),
    (np, "heaviside", lambda f, w: f(w - 0.5, 0.5)),
    (np, "add multiply maximum minimum bitwise_and bitwise_or bitwise_xor",
     lambda f, w: f(w > 0.4, w < 0.7)),
    (np, "invert", lambda f, w: f(w > 0.4)),
    (np, """sum mean var std average nansum nanmean nanmax nanmin max amax min amin ptp prod cumsum cumprod argmax
     argmin argsort sort median flip""", lambda f, w: f(box(w), axis=0)),
    (np, """sum mean var std max min prod cumsum cumprod argmax median ravel transpose flip flipud
     fliplr rot90 diagonal diag tril triu trace squeeze diff""", lambda f, w: f(box(w))),
    (np, "sum mean var max min prod", lambda f, w: f(box(w), axis=-1, keepdims=True)),
    (np, "sum mean var std max min prod", lambda f, w: f(w[w > 0.4])),
    (np, "cumsum cumprod sort", lambda f, w: f(np.cos(w[0] + 9 * LONG))),
    (np, "any all count_nonzero", lambda f, w: f(box(w) > 0.5, axis=0)),
    (np, "var std", lambda f, w: f(w, ddof=1)),
    (np, "average", lambda f, w: f(box(w), axis=1, weights=w[:3])),
    (np, "quantile percentile", lambda f, w: f(box(w), [0.1, 0.7], axis=1)),
    (np, "concatenate stack hstack vstack column_stack", lambda f, w: f([w, 2 * W, w * w])),
    (np, "concatenate stack", lambda f, w: f((box(w), box(W)), axis=-1)),
    (np, "tile repeat roll delete take expand_dims", lambda f, w: f(box(w), 2)),
    (np, "repeat roll delete take", lambda f, w: f(box(w), 2, axis=1)),
    (np, "tile reshape resize", lambda f, w: f(box(w), (3, 2))),
    (np, "reshape", lambda f, w: f(w, (-1, 2), order="F")),
    (np, "split array_split hsplit vsplit", lambda f, w: f(np.outer(w, W), 2)[1]),
    (np, "swapaxes moveaxis", lambda f, w: f(np.multiply.outer(box(w), w), 0, 2)),
    (np, "diag tril triu trace diagonal", lambda f, w: f(square(w), -1)),
    (np, "diag diff", lambda f, w: f(w, 2)),
    (np, "diff", lambda f, w: f(w, prepend=0)),
    (np, "meshgrid broadcast_arrays", lambda f, w: f(w[:1], w[2:])),
    (np, "broadcast_to", lambda f, w: f(w, (2, 6))),
    (np, "full", lambda f, w: f(3, w[0])),
    (np, "full_like", lambda f, w: f(W, w[0])),
    (np, "astype", lambda f, w: f(w * 10, int)),
    (np, "insert", lambda f, w: f(w, 2, w[0] ** 2)),
    (np, "pad", lambda f, w: f(box(w), (1, 2), constant_values=3.0) + f(box(w), (1, 2), "edge")),
    (np, "clip", lambda f, w: f(w, 0.3, 0.7) + f(w, None, w[3] + 0.01)),
    (np, "where", lambda f, w: f(w > 0.5, w, 2)),
    (np, "where nonzero", lambda f, w: w[f(w > 0.5)].sum() + len(f(w > 0.2)[0])),
    (np, "select", lambda f, w: f([w < 0.2, w < 0.5], [w, w * w], 3)),
    (np, "piecewise", lambda f, w: f(w, [w < 0.2, w > 0.7], [np.sin, 2, lambda x: x * x])),
    (np, "vectorize", lambda f, w: f(lambda x, y: x if x > 0.5 else x * y)(box(w), w[:3])),
    (np, "apply_along_axis", lambda f, w: f(lambda x: x * x.sum(), 0, box(w))),
    (np, "fromiter", lambda f, w: f((x * x for x in w), float)),
    (np, "poly1d", lambda f, w: f(w)(LONG)),
    (np, "linspace", lambda f, w: f(w[0], w[1], 4)),
    (np, "bincount", lambda f, w: f([0, 3, 3, 1, 0, 0], weights=w)),
    (np, "take_along_axis", lambda f, w: f(box(w), np.argsort(box(w)), 1)),
    (np, "fill_diagonal", lambda f, w: changed(lambda a, w: f(a, w[:3]))(w)),
    (np, "copyto", lambda f, w: changed(lambda a, w: f(a, w[:3], where=a > 0.5))(w)),
    (np, "searchsorted", lambda f, w: f(LONG, w) + f([0.2, 0.5], w, side="right")),
    (np, "digitize", lambda f, w: f(w, [0.2, 0.5]) + 3 * f(w, [0.7, 0.5, 0.2])),
    (np, "interp", lambda f, w: f(1.5 * w - 0.3, LONG, np.sin(LONG)) + f(W, [0, w[4] + 0.1, 1], w[:3])),
    (np, "convolve correlate", lambda f, w: f(w[:4], LONG, "same")),
    (np.lib.stride_tricks, "sliding_window_view", lambda f, w: f(np.outer(w, W), (2, 3))),
    (np.lib.stride_tricks, "sliding_window_view", lambda f, w: f(np.outer(w, W), 4, axis=0)),
    (signal, "convolve correlate fftconvolve convolve2d correlate2d", lambda f, w: f(square(w), box(w)[:, 1:])),
    (signal, "convolve correlate fftconvolve oaconvolve", lambda f, w: f(w[:4], LONG)),
    (ndimage, "gaussian_filter gaussian_filter1d", lambda f, w: f(np.outer(w, W), 0.8)),
    *[(module, "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn fftshift ifftshift",
       lambda f, w: parts(f(square(w)))) for module in (np.fft, scipy.fft)],
    (np.fft, "fft ifft irfft fft2 irfft2 ifftn fftshift", lambda f, w: parts(f(box(w) + 1j * box(w)[::-1]))),
    (np, "tensordot", lambda f, w: f(box(w), square(w), 1)),
    (np, "matmul dot", lambda f, w: f(np.multiply.outer(w[:2], A), square(w))),
    (np, "matmul", lambda f, w: f(w[:3], np.multiply.outer(w[:2], A))),
    (np, "einsum", lambda f, w: f("ij,jk,k->i", box(w), A, w[:3]) + f("ii", square(w))),
    (np, "einsum", lambda f, w: f("...j,j", box(w), w[3:]) + f("ij->ji", box(w))),
    (np, "add.reduce multiply.reduce maximum.reduce minimum.reduce logaddexp.reduce add.accumulate "
     "multiply.accumulate maximum.accumulate minimum.accumulate logaddexp.accumulate",
     lambda f, w: f(square(w))),
    (np, "add.at", lambda f, w: changed(lambda a, w: f(a, ([0, 0, 2], [1, 1, 0]), w[:3]))(w)),
    (np.polynomial.polynomial, "polyval", lambda f, w: f(LONG, w)),
    (np.linalg, "norm inv det cholesky", lambda f, w: f(positive(w))),
    (np.linalg, "inv det cholesky", lambda f, w: f(np.array([positive(w), positive(w * w)]))),
    (np.linalg, "det", lambda f, w: f(np.outer(w, W) - np.diag(w))),
    (np.linalg, "slogdet", lambda f, w: f(square(w))[0] * f(square(w)).logabsdet),
    (np.linalg, "norm", lambda f, w: f(w - 0.5, 1) + f(w, np.inf) + f(w, 3) + f(box(w), axis=0)),
    (np.linalg, "solve", lambda f, w: f(square(w), w[:3]) + f(A, square(w))),
    (np.linalg, "lstsq", lambda f, w: f(box(w).T, w[:3] ** 2, rcond=None)[0]),
    (np.linalg, "eigvals", lambda f, w: w[0] * (abs(f(square(w))) < 1.1).sum()),
    (np, "roots", lambda f, w: w[0] * (f(np.append(1, w[:3])).real < -0.11).sum()),
    (np.linalg, "eigvalsh", lambda f, w: f(np.array([square(w), positive(w)]))),
    (np.linalg, "eigh", lambda f, w: f(square(w))[0] * f(square(w))[1] ** 2),
    (np.linalg, "svdvals", lambda f, w: f(box(w)) + f(box(w * w).T)),
    (np.linalg, "svd", lambda f, w: f(square(w), compute_uv=False)),
    (np.linalg, "norm", lambda f, w: f(box(w), 2) + f(box(w), "nuc") + f(box(w), 1)),
    (scipy.linalg, "eigvalsh svdvals", lambda f, w: f(square(w))),
    (scipy.linalg, "expm", lambda f, w: f(square(w) / 9) + f(-40 * positive(w)) + f(square(w))),
    (np.linalg, "norm", lambda f, w: parts(f(box(w) + 1j * box(w)[::-1], axis=0))),
    (np, "negative reciprocal square sqrt exp log sin cos sinh cosh tanh absolute angle conj real imag sum mean cumsum diff",
     lambda f, w: parts(f(w[:3] - 0.5 + 1j * w[3:]))),
    (np, "add subtract multiply divide power matmul dot vdot",
     lambda f, w: parts(f(w[:3] + 1j * w[3:], np.array([w[0], 2j, 1 - 1j * w[1]])))),
    (special, "wofz", lambda f, w: parts(f(9 * w - 3 + 1j * (w[::-1] - 0.4)))),
    (special, "voigt_profile", lambda f, w: f(30 * LONG - 5, w[0], w[1] ** 9)),
    (special, "i0 i1 i0e i1e", lambda f, w: np.log(abs(f(np.append(90 * w - 50, w))))),
    (special, "j0 j1 k0 k1 ndtri erfinv erfcinv erfcx dawsn exp1 expi", lambda f, w: f(w)),
    (special, "kv gammainc gammaincc stdtr", lambda f, w: f(3 * w[:3], w[3:])),
    (special, "lambertw", lambda f, w: parts(f(3 * w - 2) + f(w + 1j * w[::-1], -1))),
    *[(module, "pinv", lambda f, w: f(box(w)) + f(box(w[::-1]).T).T) for module in (np.linalg, scipy.linalg)],
    (interpolate, "CubicSpline", lambda f, w: f(np.sort(W), w)(LONG)),
    (special, "iv jv yv spherical_jn", lambda f, w: f(0, w) + f(1, w) + f(np.arange(6), 3 + w)),
    (interpolate, "interp1d make_interp_spline", lambda f, w: f(np.arange(6.0), w)(w + 2)),
    (interpolate, "BSpline", lambda f, w: f(np.arange(9.0), w, 2)(w + 2)),
    (interpolate, "splev", lambda f, w: f(w + 2, (np.arange(9.0), np.r_[w, 0, 0, 0], 2))),
    (np.linalg, "matrix_power", lambda f, w: f(square(w), 5)),
    (np.linalg, "multi_dot", lambda f, w: f([box(w), A, w[:3]])),
    (scipy.linalg, "norm inv det cholesky", lambda f, w: f(positive(w))),
    (scipy.linalg, "solve solve_triangular", lambda f, w: f(square(w), w[:3])),
    (scipy.linalg, "cho_factor", lambda f, w: scipy.linalg.cho_solve(f(positive(w)), A)),
    (scipy.linalg, "cho_solve", lambda f, w: f(scipy.linalg.cho_factor(positive(w)), w[:3])),
    (scipy.linalg, "cho_solve", lambda f, w: f((np.linalg.cholesky(positive(w)), True), A)),
    (scipy.integrate, "trapezoid", lambda f, w: f(w, dx=0.1)),
    (scipy.integrate, "simpson", lambda f, w: f(w, dx=0.1) + f(w[:5], np.cumsum(1 + w[1:] ** 2)) + f(w, np.sort(W)) + f(box(w), axis=0)),
    (scipy.integrate, "cumulative_trapezoid", lambda f, w: f(box(w), W[:2], axis=0, initial=0)),
    (sklearn.metrics, "mean_squared_error mean_absolute_error", lambda f, w: f(W[::-1] + 0.1, w)),
    (np, "matrix asmatrix", lambda f, w: np.array(np.multiply(f(w[:3]) * f(A), 2) * f(w[3:]).T * 3)),
    (np.polynomial, "Polynomial", lambda f, w: f(w)(LONG)),
    (signal, "lfilter", lambda f, w: f(w[:2], [2, w[2], w[3] / 3], LONG * w[4])),
    (signal, "lfilter", lambda f, w: np.vstack(f([1, w[0]], [1, -w[1]], square(w), axis=0, zi=w[None, 3:]))),
    (scipy.linalg, "solve_discrete_lyapunov", lambda f, w: f(square(w) / 9, positive(w))),
    (np, "arange zeros ones", lambda f, w: sum(np.sum(f(k) * w[0]) ** 2 for k in range(20))),
    (scipy.optimize, "rosen", lambda f, w: f(w)),
    (distance, "euclidean sqeuclidean cityblock chebyshev", lambda f, w: f(w[:3], w[3:])),
    (distance, "cdist", lambda f, w: f(box(w), A)),
    (distance, "pdist", lambda f, w: f(square(w))),
    (math, """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
     asinh atanh fabs isnan isinf isfinite degrees radians floor ceil trunc erf erfc gamma lgamma""",
     lambda f, w: f(w[0])),
    (math, "acosh gamma", lambda f, w: f(w[0] + 1)),
    (math, "pow log atan2 hypot fmod copysign", lambda f, w: f(w[1], w[0])),
    (math, "factorial", lambda f, w: f(int(10 * np.tanh(w[1])))),
    (math, "comb", lambda f, w: f(int(10 * np.tanh(w[1])), 3)),
    (math, "fsum prod", lambda f, w: f(x * x for x in w)),
    (math, "dist", lambda f, w: f(w[:3], w[3:])),
    (special, """expit log_expit softplus logit gammaln loggamma gamma factorial psi digamma erf erfc
     ndtr log_ndtr entr exprel log1p expm1 cbrt logsumexp softmax log_softmax""", lambda f, w: f(w)),
    (special, "gamma exprel", lambda f, w: f(w - 0.35)),
    (special, "betaln beta xlogy xlog1py rel_entr kl_div huber pseudo_huber boxcox binom",
     lambda f, w: f(w[:3], w[3:])),
    (special, "comb", lambda f, w: f(w + 4, 2)),
    (special, "polygamma", lambda f, w: f(1, w)),
    (special, "logsumexp softmax log_softmax", lambda f, w: f(50 * box(w), axis=1)),
    (special, "logsumexp", lambda f, w: f(box(w), axis=0, b=w[:3], keepdims=True)),
    (stats, "entropy", lambda f, w: f(w) + f(w, W[::-1], base=2)),
]
# fmt: on
CASES = [
    (module, name, call)
    for module, names, call in CALLS
    for name in names.split()
    if hasattr(module, name.partition(".")[0])
]


def attribute(module, name):
    for part in name.split("."):
        module = getattr(module, part)
    return module
