"""130 cost functions, written the way people write them for scipy.optimize.minimize.

A model wrote them without sight of the tracer.
CASES holds (name, cost, start, data). With data=None the objective is cost(w); otherwise it is
the mean of cost(w, *row) for row in zip(*data). start is a float array, or a dict of float arrays
and floats.
"""

# ruff: noqa: B905, RUF059, SIM300
# fmt: off
import math
from collections import namedtuple
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

import numpy as np
import pandas as pd
import scipy.linalg as sla
import scipy.sparse as sp
from numpy import cos, exp, log, pi, sin, sqrt
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit, gammaln, logsumexp, softmax
from scipy.stats import norm

CASES = []

def case(start, data=None, name=None):
    def register(cost):
        w0 = start if isinstance(start, dict) else np.array(start, dtype=float)
        CASES.append((name or cost.__name__, cost, w0, data))
        return cost
    return register

# shared data
rng = np.random.default_rng(2718)

def randn(*shape):
    return 0.5 * rng.standard_normal(shape)

N = 24
X = rng.normal(size=(N, 3))
beta_true = np.array([0.8, -0.5, 0.3])
Y = X @ beta_true + 0.4 + 0.3 * rng.normal(size=N)
T = np.linspace(0.2, 5.0, N)
decay = 2.5 * exp(-0.7 * T) + 0.5 + 0.05 * rng.normal(size=N)
growth = 4 / (1 + exp(-1.5 * (T - 2.4))) + 0.04 * rng.normal(size=N)
peak = 3 * exp(-(T - 2.3) ** 2 / 0.8) + 0.2 + 0.08 * rng.normal(size=N)
wave = 1.5 * exp(-0.2 * T) * cos(2.2 * T + 0.3) + 0.05 * rng.normal(size=N)
yerr = rng.uniform(0.1, 0.3, N)
labels = (rng.random(N) < expit(X @ beta_true)).astype(float)
classes = rng.integers(0, 3, N)
counts = rng.poisson(exp(0.6 + 0.6 * X[:, 0]))
trials = rng.integers(8, 16, N)
successes = rng.binomial(trials, expit(0.7 * X[:, 0]))
sample = rng.normal(1.0, 1.5, N)
times = rng.gamma(2.0, 1.2, N)
observed = rng.random(N) < 0.7
fractions = rng.beta(2, 4, N)
angles = rng.vonmises(0.5, 2.0, N)
groups = np.arange(N) % 4
returns = rng.normal(0.004, 0.03, (40, 4))
mu_ret, cov_ret = returns.mean(axis=0), np.cov(returns.T)
A = rng.normal(size=(5, 3))
b = rng.normal(size=5)
S = np.cov(X, rowvar=False)
phi = np.linspace(0, 2 * pi, 10, endpoint=False)
points = np.c_[1 + 2 * cos(phi), -0.5 + 1.6 * sin(phi)] + 0.05 * rng.normal(size=(10, 2))
anchors = np.array([[0.0, 0.0], [4.0, 0.5], [3.5, 3.0], [-0.5, 3.5]])
ranges = np.array([2.2, 2.7, 2.4, 2.9])
home = rng.integers(0, 4, N)
away = (home + rng.integers(1, 4, N)) % 4
df = pd.DataFrame({"t": T, "x1": X[:, 0], "x2": X[:, 1], "y": Y, "n": counts, "g": groups})
prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), columns=list("ABCD"))
laplacian = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(6, 6), format="csr")
X_sparse = sp.csr_matrix(np.where(np.abs(X) > 0.6, X, 0))
EQUAL = [0.31, 0.19, 0.27, 0.23]

# textbook functions
@case([1.3, 0.7, 0.8, 1.9, 1.2])
def rosenbrock(x):
    return sum(100.0 * (x[1:] - x[:-1] ** 2.0) ** 2.0 + (1 - x[:-1]) ** 2.0)

case([1.0, 1.5], name="himmelblau")(
    lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2)

@case([0.7, -1.2, 0.4])
def ackley(x, a=20, b=0.2, c=2 * pi):
    x = np.asarray(x, dtype=float)
    n = len(x)
    return -a * exp(-b * sqrt(sum(x**2) / n)) - exp(sum(cos(c * x)) / n) + a + np.e

@case([0.3, -0.8, 1.1])
def rastrigin(x):
    return 10 * len(x) + sum([xi**2 - 10 * math.cos(2 * math.pi * xi) for xi in x])

@case([2.0, -1.0, 3.0, 0.5])
def griewank(x):
    total, product = 0, 1
    for i, xi in enumerate(x, start=1):
        total += xi**2 / 4000
        product *= math.cos(xi / math.sqrt(i))
    return 1 + total - product

@case([100.0, 50.0])
def eggholder(x):
    return (-(x[1] + 47) * np.sin(np.sqrt(abs(x[0] / 2 + (x[1] + 47))))
            - x[0] * np.sin(np.sqrt(abs(x[0] - (x[1] + 47)))))

@case([-0.8, 0.4, 0.3])
def helical_valley(p):
    x, y, z = p
    if x > 0:
        theta = math.atan(y / x) / (2 * math.pi)
    elif x < 0:
        theta = math.atan(y / x) / (2 * math.pi) + 0.5
    else:
        theta = 0.25 if y >= 0 else -0.25
    return 100 * ((z - 10 * theta) ** 2 + (math.hypot(x, y) - 1) ** 2) + z**2

@case([0.2, -1.5, 2.3, 0.6])
def levy(x):
    w = 1 + (x - 1) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * sin(pi * w[:-1] + 1) ** 2))
    return sin(pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + sin(2 * pi * w[-1]) ** 2)

@case([2.0, 1.4])
def michalewicz(x, m=10):
    i = np.arange(1, x.size + 1)
    return -np.dot(np.sin(x), np.power(np.sin(i * np.square(x) / np.pi), 2 * m))

@case([3, -1, 0.2, 1, 2, -0.5, 0.4, 0.8])
def powell_singular(x):
    a, b, c, d = x[0::4], x[1::4], x[2::4], x[3::4]
    return ((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4).sum()

@case([1.2, 4.6, 3.9, 1.4])
def hs71_penalty(x, rho=10.0):
    constraints = [{"type": "ineq", "fun": lambda x: np.prod(x) - 35},
                   {"type": "eq", "fun": lambda x: x.dot(x) - 40}]
    f = x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2]
    for con in constraints:
        value = con["fun"](x)
        f += rho * (value**2 if con["type"] == "eq" else min(0, value) ** 2)
    return f

@case([0.1, -0.2, 0.15])
def log_barrier(x, t=5.0):
    slack = 2 + np.abs(b) - A @ x
    if np.any(slack <= 0):
        return np.inf
    return t * np.inner(beta_true, x) - np.log(slack).sum()

@case([0.8, 1.7])
def nonlinear_system(z):
    F = np.empty(2)
    F[0] = z[0] * math.cos(z[1]) - 4
    F[1] = pow(z[0], 2) * z[1] - z[1] - 5
    return float(np.linalg.norm(F))

# whole-sample likelihoods
@case([0.5, 1.2])
def normal_mle(params):
    mu, sigma = params
    if sigma <= 0:
        return 1e10
    return -np.sum(stats.norm.logpdf(sample, loc=mu, scale=sigma))

@case([1.6, 1.4])
def gamma_frozen(params):
    dist = stats.gamma(a=params[0], scale=params[1])
    return -dist.logpdf(times).sum()

@case([1.5, 3.0])
def beta_mle(params):
    return -np.log(stats.beta.pdf(fractions, *params)).sum()

@case([1.5, 0.6, 0.2])
def student_t_mle(theta):
    return -stats.t.logpdf(sample, df=exp(theta[0]), loc=theta[1], scale=exp(theta[2])).mean()

@case([1.3, 2.5])
def weibull_censored(params):
    shape, scale = params
    ll = stats.weibull_min.logpdf(times[observed], shape, scale=scale).sum()
    ll += stats.weibull_min.logsf(times[~observed], shape, scale=scale).sum()
    return -ll

@case([0.4, -0.3, 1.8, 0.9, 1.2])
def gaussian_mixture(params):
    p, mu1, mu2, s1, s2 = params
    if not 0 < p < 1 or s1 <= 0 or s2 <= 0:
        return np.inf
    return -np.sum(np.log(p * norm.pdf(sample, mu1, s1) + (1 - p) * norm(mu2, s2).pdf(sample)))

@case([0.3, -0.2, 0.1])
def probit(beta):
    p = np.clip(norm.cdf(X.dot(beta)), 1e-10, 1 - 1e-10)
    return -np.sum(labels * np.log(p) + (1 - labels) * np.log(1 - p))

@case([0.5, -0.3, 0.2, -0.4])
def tobit(params):
    xb, sigma = X @ params[:-1], np.exp(params[-1])
    censored = Y <= 0
    ll = np.zeros(len(Y))
    ll[censored] = norm.logcdf(-xb[censored] / sigma)
    ll[~censored] = norm.logpdf((Y[~censored] - xb[~censored]) / sigma) - np.log(sigma)
    return -ll.sum()

@case([0.4, 0.3, 0.6])
def negative_binomial_frame(params):
    mu = np.exp(params[0] + params[1] * df["x1"])
    size = 1 / params[2]
    return -stats.nbinom.logpmf(df["n"], size, size / (size + mu)).sum()

@case([0.2, 1.8])
def zero_inflated_poisson(params):
    p0, lam = params
    like = np.where(counts == 0, p0 + (1 - p0) * exp(-lam),
                    (1 - p0) * stats.poisson.pmf(counts, lam))
    return -log(like).sum()

@case([0.2, -0.1, 0.3, -0.6, 0.7])
def ordered_logit(params):
    beta = params[:3]
    cuts = np.concatenate(([-np.inf], params[3:], [np.inf]))
    eta = X @ beta
    return -np.log(expit(cuts[classes + 1] - eta) - expit(cuts[classes] - eta)).sum()

@case([0.1, -0.1, 1.1, 0.9, 0.2])
def bivariate_normal(p):
    cov = [[p[2] ** 2, p[4] * p[2] * p[3]], [p[4] * p[2] * p[3], p[3] ** 2]]
    return -stats.multivariate_normal(mean=p[:2], cov=cov).logpdf(X[:, :2]).sum()

@case([1.5, 1.1, 0.1])
def extreme_value(theta):
    mu, sigma, xi = theta
    z = (times - mu) / sigma
    if abs(xi) < 1e-6:
        return N * log(sigma) + np.sum(z + exp(-z))
    t = 1 + xi * z
    if (t <= 0).any():
        return 1e6
    return N * log(sigma) + (1 + 1 / xi) * np.sum(log(t)) + np.sum(t ** (-1 / xi))

@case([0.3, -0.2, 0.1])
def cox_partial(beta):
    order = np.argsort(-times)
    risk = X[order] @ beta
    return -np.sum((risk - np.log(np.cumsum(np.exp(risk))))[observed[order]])

@case([1.2, 2.0, 1.6])
def dirichlet_multinomial(alpha):
    table = np.array([[3, 5, 2], [1, 7, 4], [6, 2, 2], [2, 2, 8]])
    ll = gammaln(alpha.sum()) - gammaln(table.sum(1) + alpha.sum())
    ll += (gammaln(table + alpha) - gammaln(alpha)).sum(axis=1)
    return -ll.sum()

@case([0.7, 1.3])
def binned_normal(p):
    hist, edges = np.histogram(sample, bins=5)
    expected = N * np.diff(norm.cdf(edges, p[0], p[1]))
    return np.sum((hist - expected) ** 2 / expected)

@case([0.4])
def box_cox(lam):
    z = special.boxcox(times, lam[0])
    return N / 2 * np.log(np.var(z)) - (lam[0] - 1) * np.log(times).sum()

@case([0.5, 0.3, 0.8])
def regression_posterior(theta):
    def log_prior(m, c, s):
        if -5 < m < 5 and -10 < c < 10 and s > 0:
            return stats.cauchy.logpdf(m, 0, 2.5) + stats.expon(scale=2).logpdf(s)
        return -np.inf

    lp = log_prior(*theta)
    if not np.isfinite(lp):
        return np.inf
    m, c, s = theta
    return -(lp + norm(m * X[:, 0] + c, s).logpdf(Y).sum())

@case([2.0, 3.0])
def beta_from_quantiles(ab):
    dist = stats.beta(*ab)
    return (dist.cdf(0.1) - 0.05) ** 2 + (dist.sf(0.6) - 0.05) ** 2

@case([0.5, 0.4, 1.3])
def skew_normal(p):
    return -np.sum(stats.skewnorm.logpdf(sample, p[0], loc=p[1], scale=p[2]))

# curve models
def sum_squares(params, model, x, y):
    return np.sum((y - model(x, *params)) ** 2)

def gaussian(x, amp, center, width):
    return amp * exp(-(x - center) ** 2 / (2 * width**2))

case([2.0, 0.5, 0.3], name="exp_decay_partial")(
    partial(sum_squares, model=lambda t, a, k, c: a * np.exp(-k * t) + c, x=T, y=decay))

@case([2.0, 2.0, 0.5, 1.0, 3.0, 0.7])
def sum_of_peaks(params):
    fit = np.zeros_like(T)
    for i in range(0, len(params), 3):
        fit += gaussian(T, *params[i:i + 3])
    return np.sqrt(np.mean((fit - peak) ** 2))

@case([0.1, -0.9, 2.5])
def polynomial_chi2(coeffs):
    return (((np.polyval(coeffs, T) - decay) / yerr) ** 2).sum()

@case([1.9, 1.0, -0.8, -0.1])
def broken_stick(p):
    x0, y0, k1, k2 = p
    fit = np.piecewise(T, [T < x0], [lambda x: y0 + k1 * (x - x0), lambda x: y0 + k2 * (x - x0)])
    return np.mean((fit - decay) ** 2)

@case([2.4, 1.3, 0.8, 0.6])
def linear_spline(values):
    knots = np.linspace(0, 5.2, len(values))
    r = np.interp(T, knots, values) - decay
    return r @ r + 0.1 * np.sum(np.diff(values, n=2) ** 2)

@case([4.0, 2.2, 0.4, 0.2])
def voigt_line(p):
    area, x0, sigma, gamma = p
    return np.sum((area * special.voigt_profile(T - x0, sigma, gamma) - peak) ** 2)

@case([0.5, 0.3, 0.1])
def frame_weighted_fit(w):
    d = df.copy()
    d["pred"] = w[0] * d.x1 + w[1] * d.x2 + w[2]
    d["sq_err"] = (d["y"] - d["pred"]) ** 2
    return d.groupby("g")["sq_err"].mean().sum()

@dataclass
class Oscillation:
    amplitude: float
    damping: float
    omega: float
    phase: float = 0.0

    def __call__(self, t):
        return self.amplitude * np.exp(-self.damping * t) * np.cos(self.omega * t + self.phase)

@case([1.2, 0.3, 2.0, 0.1])
def damped_cosine(p):
    return np.average((Oscillation(*p)(T) - wave) ** 2, weights=1 / yerr**2)

@case([0.5, 2.0, 0.4])
def circuit_impedance(p):
    r0, r1, c = p
    omega = np.logspace(-1, 1, 8)
    measured = 0.4 + 2.4 / (1 + 0.8j * omega)
    z = r0 + r1 / (1 + 1j * omega * r1 * c)
    return np.sum((z.real - measured.real) ** 2 + (z.imag - measured.imag) ** 2)

@case([0.1, 0.5, -0.2, 0.3, 0.1])
def fourier_series(c, period=3.0):
    basis = [np.ones(N)] + [f(2 * pi * k * T / period) for k in (1, 2) for f in (np.cos, np.sin)]
    return np.mean(np.abs(sum(ci * col for ci, col in zip(c, basis)) - wave))

@case([0.4, 1.8])
def variable_projection(rates):
    design = np.column_stack([np.exp(-k * T) for k in rates] + [np.ones_like(T)])
    coef, *_ = np.linalg.lstsq(design, decay, rcond=None)
    return np.linalg.norm(design @ coef - decay) ** 2

# matrices
@case([0.3, -0.4, 0.9])
def rayleigh_quotient(v):
    return v.T @ S @ v / (v.T @ v)

@case([0.1, 0.2, -1.0])
def gaussian_process(theta):
    ell, sf, sn = np.exp(theta)
    K = sf**2 * np.exp(-0.5 * np.subtract.outer(T, T) ** 2 / ell**2) + sn**2 * np.eye(N)
    L = np.linalg.cholesky(K)
    alpha = sla.cho_solve((L, True), wave)
    return 0.5 * wave @ alpha + np.log(np.diag(L)).sum() + N / 2 * np.log(2 * np.pi)

@case([1.0, 0.1, 0.9, -0.2, 0.3, 1.1])
def precision_matrix(w):
    L = np.zeros((3, 3))
    L[np.tril_indices(3)] = w
    P = L @ L.T
    sign, logdet = np.linalg.slogdet(P)
    return np.trace(S @ P) - logdet + 0.1 * np.abs(P[np.triu_indices(3, 1)]).sum()

@case([0.5, 0.4, -0.3, 0.7, 0.8, 0.6])
def factor_analysis(w):
    loadings, psi = np.split(w, 2)
    sigma = np.outer(loadings, loadings) + np.diag(psi**2)
    return np.log(np.linalg.det(sigma)) + np.trace(np.dot(np.linalg.inv(sigma), S))

@case(randn(16))
def masked_factorization(w, rank=2):
    U, V = w[:5 * rank].reshape(5, rank), w[5 * rank:].reshape(rank, -1)
    ratings = np.where(A > -0.5, A, np.nan)
    return np.nansum((ratings - U @ V) ** 2) + 0.05 * np.linalg.norm(U, "fro") ** 2

@case([0.3, -0.2])
def largest_eigenvalue(x):
    M = S + np.array([[x[0], x[1], 0], [x[1], -x[0], 0.5], [0, 0.5, x[0] * x[1]]])
    return np.linalg.eigvalsh(M)[-1]

@case(randn(15))
def nuclear_norm(w):
    M = w.reshape(A.shape)
    return 0.5 * np.sum((M - A) ** 2) + 0.3 * np.linalg.svd(M, compute_uv=False).sum()

@case(randn(6))
def sparse_poisson_energy(u):
    return 0.5 * u @ (laplacian @ u) - 0.1 * u.sum() + 0.25 * np.sum(u**4)

@case([0.2, -0.1, 0.4])
def sparse_logistic(w, C=1.0):
    margin = (2 * labels - 1) * X_sparse.dot(w)
    return 0.5 * w.dot(w) + C * np.logaddexp(0, -margin).sum()

@case([0.4, 0.7])
def markov_generator(rates):
    Q = np.array([[-rates[0], rates[0]], [rates[1], -rates[1]]])
    transitions = np.array([[30, 8], [11, 21]])
    return -np.sum(transitions * np.log(sla.expm(Q * 0.5)))

@case([-1.0])
def ridge_gcv(log_lambda):
    H = X @ np.linalg.solve(X.T @ X + 10 ** log_lambda[0] * np.identity(3), X.T)
    return np.mean((Y - H @ Y) ** 2) / (1 - H.trace() / N) ** 2

# finance
@case(EQUAL)
def negative_sharpe(weights, risk_free=0.01):
    daily = prices.pct_change().dropna()
    ret = np.sum(daily.mean() * weights) * 252
    vol = np.sqrt(np.dot(weights.T, np.dot(daily.cov() * 252, weights)))
    return -(ret - risk_free) / vol

@case(EQUAL)
def risk_parity(w):
    contribution = np.multiply(w, cov_ret @ w) / np.einsum("i,ij,j", w, cov_ret, w)
    return np.sum((contribution[:, None] - contribution[None, :]) ** 2)

@case(EQUAL)
def expected_shortfall(w):
    pnl = returns @ (w / w.sum())
    var = np.percentile(pnl, 10)
    return -pnl[pnl <= var].mean()

@case(EQUAL)
def max_drawdown(w):
    wealth = np.cumprod(1 + returns.dot(w))
    return np.max(1 - wealth / np.maximum.accumulate(wealth))

class Portfolio:
    def __init__(self, mu, cov, aversion=3.0):
        self.mu, self.cov, self.aversion = mu, cov, aversion
        self.current = np.full(len(mu), 1 / len(mu))

    def variance(self, w):
        return np.linalg.multi_dot([w, self.cov, w])

    def objective(self, w):
        fees = 0.002 * np.linalg.norm(w - self.current, 1)
        return self.aversion / 2 * self.variance(w) - self.mu @ w + fees

case(EQUAL, name="mean_variance_method")(Portfolio(mu_ret, cov_ret).objective)

def black_scholes(spot, strike, tau, r, vol):
    d1 = (math.log(spot / strike) + (r + vol**2 / 2) * tau) / (vol * math.sqrt(tau))
    d2 = d1 - vol * math.sqrt(tau)
    return spot * norm.cdf(d1) - strike * math.exp(-r * tau) * norm.cdf(d2)

@case([0.25, 0.02])
def implied_volatility(x):
    quotes = {90: 13.1, 100: 6.9, 110: 3.0}
    return sum((black_scholes(100, k, 0.5, x[1], x[0]) - c) ** 2 for k, c in quotes.items())

@case([0.06])
def bond_yield(y, price=96.5):
    flows = [5, 5, 5, 5, 105]
    return (sum(cf / (1 + y) ** (t + 1) for t, cf in enumerate(flows))[0] - price) ** 2

# geometry and physics
@case([0.5, 0.1])
def circle_fit(c):
    radii = np.hypot(points[:, 0] - c[0], points[:, 1] - c[1])
    return radii.std()

@case([1.0, 1.2])
def trilateration(pos):
    errors = []
    for anchor, measured in zip(anchors, ranges):
        errors.append((math.dist(pos, anchor) - measured) ** 2)
    return sum(errors) / len(errors)

@case([0.2, 0.3, -0.1])
def rigid_registration(p):
    c, s = np.cos(p[0]), np.sin(p[0])
    H = np.eye(3)
    H[:2, :2] = [[c, -s], [s, c]]
    H[:2, 2] = p[1:]
    moved = np.hstack([points, np.ones((len(points), 1))]) @ H.T
    return cdist(moved[:, :2], points + 0.4, "sqeuclidean").min(axis=1).mean()

@case([0.3, -0.2, 0.5])
def rodrigues_alignment(rvec):
    angle = np.linalg.norm(rvec)
    k = rvec / angle
    rotated = A * cos(angle) + np.cross(k, A) * sin(angle) + np.outer(A @ k, k) * (1 - cos(angle))
    return np.linalg.norm(rotated - A[:, [1, 2, 0]], axis=1).sum()

@case([47.0, 6.0])
def haversine_depot(loc):
    total = 0.0
    for city in [(48.86, 2.35), (52.52, 13.40), (41.90, 12.50)]:
        lat1, lon1, lat2, lon2 = map(math.radians, [*loc, *city])
        a = (math.sin((lat2 - lat1) / 2) ** 2
             + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2)
        total += 2 * 6371 * math.atan2(math.sqrt(a), math.sqrt(1 - a))
    return total

@case(anchors.ravel() * 0.9)
def polygon_roundness(v):
    x, y = v.reshape(-1, 2).T
    area = 0.5 * np.abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1)))
    perimeter = np.sqrt((x - np.roll(x, -1)) ** 2 + (y - np.roll(y, -1)) ** 2).sum()
    return perimeter**2 / area

@case([0.3, 0.5, -0.4])
def inverse_kinematics(q, lengths=(1.0, 0.8, 0.5), target=(1.2, 1.3)):
    links = [np.array([[cos(a), -sin(a), r * cos(a)], [sin(a), cos(a), r * sin(a)], [0, 0, 1]])
             for a, r in zip(q, lengths)]
    return np.linalg.norm(reduce(np.matmul, links)[:2, -1] - target)

@case([0, 0, 0, 1.1, 0.1, 0, 0.5, 1.0, 0.1, 0.6, 0.4, 0.9])
def lennard_jones(coords):
    r = pdist(coords.reshape(-1, 3))
    return np.sum(4 * (r**-12 - r**-6))

@case(randn(12))
def thomson_sphere(x):
    charges = x.reshape((4, 3)).copy()
    charges /= np.linalg.norm(charges, axis=1, keepdims=True)
    return sum(1.0 / np.linalg.norm(p - q) for p, q in combinations(charges, 2))

@case([-0.3, -0.5, -0.55, -0.35])
def hanging_chain(inner, k=50.0, g=9.81):
    y = np.r_[0.0, inner, 0.0]
    stretch = np.sqrt(0.4**2 + np.diff(y) ** 2) - 0.35
    return 0.5 * k * np.sum(stretch**2) + 0.1 * g * np.sum(y)

@case([0.8])
def variational_oscillator(alpha):
    x = np.linspace(-4, 4, 41)
    psi = np.exp(-alpha[0] * x**2)
    density = 0.5 * np.gradient(psi, x[1] - x[0]) ** 2 + 0.5 * x**2 * psi**2
    return integrate.trapezoid(density, x) / integrate.trapezoid(psi**2, x)

# recurrences and time stepping
@case([0.1, 0.12, 0.8])
def garch(params):
    omega, alpha, beta = params
    r = 30 * returns[:, 0]
    sigma2 = np.zeros(len(r))
    sigma2[0] = np.var(r)
    for t in range(1, len(r)):
        sigma2[t] = omega + alpha * r[t - 1] ** 2 + beta * sigma2[t - 1]
    return 0.5 * np.sum(np.log(sigma2) + r**2 / sigma2)

@case([0.5, 0.2])
def holt_smoothing(params, series=growth):
    alpha, beta = params
    level, trend, forecasts = series[0], 0.0, []
    for value in series[1:]:
        forecasts.append(level + trend)
        previous, level = level, alpha * value + (1 - alpha) * (level + trend)
        trend = beta * (level - previous) + (1 - beta) * trend
    return np.mean((np.array(forecasts) - series[1:]) ** 2)

@case([-1.0, -2.0])
def kalman_local_level(log_vars):
    q, r = (math.exp(v) for v in log_vars)
    m, P, nll = 0.0, 10.0, 0.0
    for obs in decay:
        P += q
        innovation, F = obs - m, P + r
        nll += 0.5 * (math.log(2 * math.pi * F) + innovation**2 / F)
        m += P / F * innovation
        P *= 1 - P / F
    return nll

@case([1.4, 0.4])
def sir_euler(params, dt=0.2):
    beta, gamma = params
    s, i = [0.98], [0.02]
    for _ in range(N - 1):
        new = beta * s[-1] * i[-1] * dt
        s.append(s[-1] - new)
        i.append(i[-1] + new - gamma * i[-1] * dt)
    return np.sum(np.square(np.subtract(i, peak / 10)))

@case([4.0, 0.3])
def pendulum_rk4(p, h=0.2):
    def rhs(state):
        theta, omega = state
        return np.array([omega, -p[0] * np.sin(theta) - p[1] * omega])

    path = np.zeros((10, 2))
    path[0] = 1.2, -1.0
    for n in range(9):
        k1 = rhs(path[n])
        k2 = rhs(path[n] + h / 2 * k1)
        k3 = rhs(path[n] + h / 2 * k2)
        k4 = rhs(path[n] + h * k3)
        path[n + 1, :] = path[n] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return ((path[:, 0] - wave[:10]) ** 2).sum()

@case([40.0, 12.0])
def projectile_with_drag(x, dt=0.1):
    angle = np.deg2rad(x[0])
    pos, vel = np.zeros(2), x[1] * np.array([np.cos(angle), np.sin(angle)])
    while pos[1] >= 0:
        last = pos.copy()
        vel += dt * (np.array([0, -9.81]) - 0.02 * np.linalg.norm(vel) * vel)
        pos += dt * vel
    landing = last[0] + (pos[0] - last[0]) * last[1] / (last[1] - pos[1])
    return (landing - 15) ** 2

@case([1.5, 0.6, 0.2])
def pid_tuning(gains, dt=0.1, setpoint=1.0):
    kp, ki, kd = gains
    y = integral = last_error = itae = 0
    for step in range(20):
        error = setpoint - y
        integral += error * dt
        u = max(-2, min(2, kp * error + ki * integral + kd * (error - last_error) / dt))
        y, last_error = y + dt * (u - y), error
        itae += step * dt * abs(error)
    return itae

@case([1.0, 0.5, -0.2, 1.8])
def hidden_markov(w):
    p, q = expit(w[:2])
    transition = np.array([[p, 1 - p], [1 - q, q]])
    alpha, ll = np.array([0.5, 0.5]), 0
    for obs in sample[:12]:
        alpha = alpha.dot(transition) * norm.pdf(obs, loc=w[2:])
        ll += np.log(alpha.sum())
        alpha /= alpha.sum()
    return -ll

class TinyNet:
    def set_params(self, flat):
        self.W1 = np.reshape(flat[:12], (3, 4))
        self.W2 = np.reshape(flat[12:], (4, 1))

    def forward(self, inputs):
        self.hidden = 1 / (1 + np.exp(-np.dot(inputs, self.W1)))
        return np.dot(self.hidden, self.W2)

    def __call__(self, flat):
        self.set_params(flat)
        return 0.5 * np.mean((self.forward(X).flatten() - Y) ** 2)

case(randn(16), name="network_object")(TinyNet())

# per-row: regression
case([0.1, 0.2, -0.1], (X, Y), "row_least_squares")(lambda w, x, y: (np.dot(w, x) - y) ** 2)

@case({"coef": randn(3), "intercept": 0.1}, (X, Y))
def row_huber(w, x, y, delta=1.0):
    r = abs(y - x @ w["coef"] - w["intercept"])
    if r <= delta:
        return 0.5 * r**2
    return delta * (r - 0.5 * delta)

def pinball(w, x, y, q):
    e = y - (w[0] + w[1:] @ x)
    return max(q * e, (q - 1) * e)

case([0.1, 0.4, -0.2, 0.1], (X, Y), "row_quantile")(partial(pinball, q=0.8))

@case([0.3, -0.1, 0.2], (X, Y))
def row_tukey(w, x, y, c=1.5):
    r = y - sum(wi * xi for wi, xi in zip(w, x))
    return c**2 / 6 * (1 - (1 - (r / c) ** 2) ** 3) if -c < r < c else c**2 / 6

@case({"mean": randn(3), "log_sd": randn(3)}, (X, Y))
def row_heteroscedastic(w, x, y):
    return -norm.logpdf(y, x @ w["mean"], np.exp(x @ w["log_sd"]))

@case({"slope": 0.5, "effects": randn(4), "log_tau": -0.3}, (X[:, 0], groups, Y))
def row_group_effects(w, x, g, y):
    prior = norm(0, np.exp(w["log_tau"])).logpdf(w["effects"]).sum()
    return 0.5 * (y - w["slope"] * x - w["effects"][g]) ** 2 - prior / N

@case([0.4, -0.3, 0.1], (X, Y, yerr))
def row_elastic_net(w, x, y, err, alpha=0.1, ratio=0.5):
    penalty = ratio * sum(abs(w)) + (1 - ratio) / 2 * sum(w * w)
    return np.log(np.cosh((x.dot(w) - y) / err)) + alpha * penalty

# per-row: likelihoods
@case([0.1, 0.3, -0.2, 0.1], (X, labels))
def row_logistic(theta, x, y):
    h = 1.0 / (1.0 + math.exp(-np.dot(theta, np.insert(x, 0, 1))))
    return -math.log(h) if y == 1 else -math.log(1 - h)

@case({"w": randn(3), "b": 0.05}, (X, 2 * labels - 1))
def row_hinge(p, x, y):
    return max(0, 1 - y * (p["w"] @ x + p["b"])) + 0.01 * np.linalg.norm(p["w"]) ** 2

@case([0.2, -0.3, 0.1], (X, labels))
def row_focal(w, x, y, gamma=2):
    p = expit(x @ w)
    pt = p if y else 1 - p
    return -(1 - pt) ** gamma * np.log(max(pt, 1e-12))

@case({"W": randn(3, 3), "b": randn(3)}, (X, classes))
def row_softmax(w, x, label):
    logits = w["W"] @ x + w["b"]
    return logsumexp(logits) - logits[int(label)]

@case([0.4, 0.2], (X[:, 0], counts))
def row_poisson(w, x, k):
    lam = math.exp(w[0] + w[1] * x)
    return lam - k * math.log(lam) + math.lgamma(k + 1)

@case([0.1, 1.2, 0.03], (X[:, 0], trials, successes))
def row_psychometric(w, level, n, k):
    threshold, spread, lapse = w
    p = lapse + (1 - 2 * lapse) * 0.5 * (1 + math.erf((level - threshold) / (spread * sqrt(2))))
    return -stats.binom.logpmf(k, n, p)

@case([0.7, 0.9], (trials, successes))
def row_beta_binomial(w, n, k):
    a, b = np.exp(w)
    return -(log(special.comb(n, k)) + special.betaln(k + a, n - k + b) - special.betaln(a, b))

@case({"beta": randn(3), "sigma": 0.9}, (X, times, observed))
def row_lognormal_survival(w, x, t, event):
    dist = stats.lognorm(s=w["sigma"], scale=np.exp(0.7 + x @ w["beta"]))
    if event:
        return -dist.logpdf(t)
    return -np.log(dist.sf(t))

@case([0.2, 1.5], (angles,))
def row_von_mises(w, theta):
    mu, kappa = w
    return np.log(2 * np.pi * special.i0(kappa)) - kappa * np.cos(theta - mu)

@case({"logits": randn(3), "mu": np.array([-1.0, 0.8, 2.5]), "log_sd": randn(3)}, (sample,))
def row_mixture(w, x):
    parts = [np.log(p) + norm.logpdf(x, m, np.exp(s))
             for p, m, s in zip(softmax(w["logits"]), w["mu"], w["log_sd"])]
    return -logsumexp(parts)

@case(randn(3), (home, away, labels))
def row_bradley_terry(w, i, j, won):
    strength = np.append(w, -w.sum())
    winner, loser = (i, j) if won else (j, i)
    return np.log1p(np.exp(strength[loser] - strength[winner]))

@case({"attack": randn(4), "defence": randn(4), "home": 0.2, "rho": -0.05},
      (home, away, counts, classes))
def row_dixon_coles(w, i, j, x, y):
    lam = np.exp(w["attack"][i] - w["defence"][j] + w["home"])
    mu = np.exp(w["attack"][j] - w["defence"][i])
    if x == 0 and y == 0:
        tau = 1 - lam * mu * w["rho"]
    elif x == 0 and y == 1:
        tau = 1 + lam * w["rho"]
    elif x == 1 and y == 0:
        tau = 1 + mu * w["rho"]
    elif x == 1 and y == 1:
        tau = 1 - w["rho"]
    else:
        tau = 1.0
    return -(np.log(tau) + stats.poisson.logpmf(x, lam) + stats.poisson.logpmf(y, mu))

@case([0.2, -0.1, 0.1, 1.5], (X, fractions))
def row_beta_regression(w, x, y):
    *beta, log_phi = w
    mu, precision = expit(np.dot(x, beta)), exp(log_phi)
    return -stats.beta.logpdf(y, mu * precision, (1 - mu) * precision)

@case([1.8, 1.1], (np.floor(times), np.floor(times) + 1))
def row_interval_censored(w, lo, hi):
    return -np.log(stats.logistic.cdf(hi, *w) - stats.logistic.cdf(lo, *w))

@case([0.5, -0.4], (rng.normal(size=(N, 3, 2)), np.eye(3)[classes]))
def row_conditional_logit(beta, options, chosen):
    utility = options @ beta
    utility -= utility.max()
    prob = np.exp(utility) / np.exp(utility).sum()
    return -special.xlogy(chosen, prob).sum()

@case({"mu": randn(3), "L": np.eye(3) + 0.2 * randn(3, 3)}, (X,))
def row_mahalanobis(w, x):
    L = np.tril(w["L"])
    z = sla.solve_triangular(L, x - w["mu"], lower=True)
    return 0.5 * z @ z + np.sum(np.log(np.abs(L.diagonal())))

# per-row: curves and geometry
@case({"bottom": 0.1, "top": 3.5, "ec50": 2.0, "hill": 2.5}, (T, growth))
def row_dose_response(params, dose, response):
    def four_pl(x, bottom, top, ec50, hill):
        return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)

    return (four_pl(dose, **params) - response) ** 2

Kinetics = namedtuple("Kinetics", "ka ke volume")

@case([1.2, 0.4, 3.0], (T, peak))
def row_pharmacokinetics(w, t, conc, dose=10):
    k = Kinetics(*w)
    pred = dose * k.ka / (k.volume * (k.ka - k.ke)) * (exp(-k.ke * t) - exp(-k.ka * t))
    return float((pred - conc) ** 2 / (0.1 + pred**2))

@case([0.6, 1.8, 0.2, 1.3], (T, decay))
def row_nelson_siegel(w, maturity, rate):
    m = maturity / w[3]
    slope = -np.expm1(-m) / m
    return (np.array([1, slope, slope - np.exp(-m)]) @ w[:3] - rate) ** 2

@case([0.2, 3.0, 3.3], (T, growth))
def row_variogram(w, h, gamma):
    nugget, sill, reach = w
    ratio = min(h / reach, 1.0)
    return math.pow(nugget + sill * (1.5 * ratio - 0.5 * ratio**3) - gamma, 2)

@case([2.0, -0.4, 0.05, 0.01], (T, decay))
def row_horner(coeffs, x, y):
    value = 0
    for c in reversed(coeffs):
        value = value * x + c
    return math.sqrt(1 + (value - y) ** 2) - 1

@case([1.1, 3.5, 0.2], (T, growth))
def row_logistic_euler(w, t_end, y, steps=8):
    r, K, population = w
    for _ in range(steps):
        population += t_end / steps * r * population * (1 - population / K)
    return (population - y) ** 2

@case([0.8, -0.3, 1.8, 1.4, 0.2], (points,))
def row_ellipse(w, point):
    R = np.array([[cos(w[4]), sin(w[4])], [-sin(w[4]), cos(w[4])]])
    u, v = R.dot(point - w[:2]) / w[2:4]
    return (u * u + v * v - 1) ** 2

@case([1.1, 0.1, 0.2, -0.1, 0.9, 0.3, 0.02, -0.03], (points, 1.2 * points + 0.3))
def row_homography(h, src, dst):
    projected = np.append(h, 1).reshape(3, 3) @ np.array([src[0], src[1], 1.0])
    return np.sum((projected[:2] / projected[2] - dst) ** 2)

@case([1.5, 1.2], (anchors, np.array([0.7, 2.9, -2.4, -0.8])))
def row_bearing(pos, station, bearing):
    dx, dy = pos - station
    error = (np.arctan2(dy, dx) - bearing + pi) % (2 * pi) - pi
    return error**2

@case({"centers": randn(3, 3)}, (X,))
def row_kmeans(w, x):
    return min(np.sum((x - c) ** 2) for c in w["centers"])

# per-row: tiny networks
@case({"W1": randn(4, 3), "b1": randn(4), "W2": randn(4), "b2": 0.1}, (X, Y))
def row_tanh_network(w, x, y):
    out = w["W2"] @ np.tanh(w["W1"] @ x + w["b1"]) + w["b2"]
    return (out - y) ** 2 + 1e-3 * sum(np.sum(v**2) for v in w.values())

@case({"W0": randn(3, 5), "b0": randn(5), "W1": randn(5, 3), "b1": randn(3)}, (X, classes))
def row_relu_classifier(w, x, label):
    h = x
    for layer in range(2):
        h = h @ w[f"W{layer}"] + w[f"b{layer}"]
        if layer == 0:
            h[h < 0] = 0
    return -special.log_softmax(h)[label]

@case({"W": randn(2, 3), "bias": randn(2)}, (X,))
def row_autoencoder(w, x):
    z = np.matmul(w["W"], x) + w["bias"]
    code = np.where(z > 0, z, np.exp(z) - 1)
    return np.square(w["W"].T @ code - x).mean()

@case({"Wh": randn(2, 2), "Wx": randn(2), "out": randn(2)}, (X, Y))
def row_recurrent(w, sequence, y):
    h = np.zeros(2)
    for value in sequence:
        h = np.tanh(w["Wh"].dot(h) + w["Wx"] * value)
    return 0.5 * (w["out"].dot(h) - y) ** 2

@case({"kernel": randn(3), "dense": randn(3), "bias": 0.2}, (rng.normal(size=(N, 8)), labels))
def row_convolution(w, signal, y):
    features = np.maximum(np.convolve(signal, w["kernel"], mode="valid"), 0)
    logit = features.reshape(3, 2).max(axis=1) @ w["dense"] + w["bias"]
    return -stats.bernoulli.logpmf(y, expit(logit))

@case({"users": randn(4, 2), "items": randn(3, 2), "mean": 0.3}, (groups, classes, Y))
def row_recommender(w, user, item, rating, reg=0.05):
    p, q = w["users"][user], w["items"][item, :]
    return (rating - w["mean"] - p @ q) ** 2 + reg * (p @ p + q @ q)

@case({"Q": randn(2, 2), "K": randn(2, 2), "v": randn(2)}, (rng.normal(size=(N, 4, 2)), Y))
def row_attention(w, tokens, y):
    scores = (tokens @ w["Q"]) @ (tokens @ w["K"]).T / math.sqrt(tokens.shape[-1])
    pooled = (softmax(scores, axis=-1) @ tokens).mean(axis=0)
    return (pooled @ w["v"] - y) ** 2

# odds and ends
@case([0.3, 0.1, 0.7], (home % 2, labels, away % 2, observed))
def row_q_learning(w, first, reward, second, repeated):
    rate, q0, temperature = w
    Q = [q0, 0.5]
    Q[first] += rate * (reward - Q[first])
    odds = np.exp(np.array(Q) / temperature)
    return -np.log(odds[first if repeated else second] / sum(odds))

@case([0.8, 1.9, 1.2], (sample, labels))
def row_prospect_theory(w, outcome, accepted):
    curvature, loss_aversion, sensitivity = w
    value = np.sign(outcome) * np.abs(outcome) ** curvature
    if outcome < 0:
        value *= loss_aversion
    return -special.log_ndtr((2 * accepted - 1) * sensitivity * value)

@case({"shape": 1.5, "beta": randn(2)}, (df[["x1", "x2"]].to_numpy(), times))
def row_gamma_glm(w, x, y):
    k = w.get("shape", 1.0)
    scale = np.exp(0.8 + (w["beta"] * x).sum()) / k
    return -math.log(y ** (k - 1) * math.exp(-y / scale) / (math.gamma(k) * scale**k))

@case(EQUAL)
def closest_distribution(p):
    faces = np.arange(1, 5)
    return stats.entropy(p, [0.1, 0.2, 0.3, 0.4]) + 10 * (p @ faces / p.sum() - 2.8) ** 2

@case([0.3, 0.4, -0.2])
def negative_correlation(w):
    return -np.corrcoef(X @ w, Y)[0, 1]

@case([0.6, 0.9])
def frame_iterrows(w):
    params = dict(zip(["scale", "rate"], w))
    error = 0
    for _, row in df.head(10).iterrows():
        error += (row["n"] - params["scale"] * math.exp(params["rate"] * row["x1"])) ** 2
    return error

@case(decay[:16] + 0.2 * randn(16))
def total_variation(flat, weight=0.2, eps=1e-3):
    img = flat.reshape(4, 4)
    padded = np.pad(img, ((0, 1), (0, 1)), mode="edge")
    dx, dy = padded[:-1, 1:] - img, padded[1:, :-1] - img
    return np.sum((img.ravel() - decay[:16]) ** 2) + weight * np.sqrt(dx**2 + dy**2 + eps).sum()

@case([0.5, -0.3, 0.2])
def least_trimmed_squares(w, keep=18):
    squared = sorted((y - x @ w) ** 2 for x, y in zip(X, Y))
    return sum(squared[:keep])
