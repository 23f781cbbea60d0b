"""Large problems with sparse curvature: a pose graph, and optimal control under constraints."""

import numpy as np

from benchmarks.harness import cold, row, warm

SIGMA = np.array([0.05, 0.05, 0.005])


def relative(pose, i, j):
    d, c, s = pose[j] - pose[i], np.cos(pose[i, 2]), np.sin(pose[i, 2])
    return np.column_stack([c * d[:, 0] + s * d[:, 1], c * d[:, 1] - s * d[:, 0], d[:, 2]])


def laps(count):
    """A robot's laps of a track: its poses by odometry, and all measurements between poses."""
    rng = np.random.default_rng(6)
    angle, radius = 2 * np.pi * np.arange(count) / 100, 20 + 0.002 * np.arange(count)
    truth = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), angle + np.pi / 2])
    closures = rng.choice(count - 100, count // 4, replace=False)
    i, j = np.r_[np.arange(count - 1), closures], np.r_[np.arange(1, count), closures + 100]
    measured = relative(truth, i, j) + SIGMA * rng.normal(size=(len(i), 3))
    guess = [truth[0]]
    for dx, dy, turn in measured[: count - 1]:
        c, s = np.cos(guess[-1][2]), np.sin(guess[-1][2])
        guess.append(guess[-1] + [c * dx - s * dy, s * dx + c * dy, turn])
    return np.array(guess), i, j, measured


def load_talweg():
    """With the libraries that it loads for sparse problems: cold times leave imports out."""
    import qdldl  # noqa: F401
    import scipy.sparse  # noqa: F401

    import talweg

    return talweg


def poses_with_talweg(count):
    tw = load_talweg()
    guess, i, j, measured = laps(count)

    def cost(w):
        return np.sum(((relative(np.vstack([guess[0], w]), i, j) - measured) / SIGMA) ** 2)

    return lambda: tw.minimize(cost, guess[1:]).cost


def poses_with_gtsam(count):
    """Its residual differs from ours at second order, and so its minimum by a little."""
    import gtsam

    guess, i, j, measured = laps(count)
    edges = list(zip(i.tolist(), j.tolist(), measured.tolist(), strict=True))

    def run():
        graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
        noise = gtsam.noiseModel.Diagonal.Sigmas(SIGMA)
        graph.add(gtsam.NonlinearEqualityPose2(0, gtsam.Pose2(*guess[0])))
        for a, b, step in edges:
            graph.add(gtsam.BetweenFactorPose2(a, b, gtsam.Pose2(*step), noise))
        for k, pose in enumerate(guess.tolist()):
            values.insert(k, gtsam.Pose2(*pose))
        return 2 * graph.error(gtsam.GaussNewtonOptimizer(graph, values).optimize())

    return run


def control(position, speed, force, xp):
    """Bring a Van der Pol oscillator to rest with a bounded force: the cost and the dynamics."""
    step = 10 / force.shape[0]
    p, v = xp.append(0.0, position[:-1]), xp.append(1.0, speed[:-1])
    defects = position - p - step * v, speed - v - step * ((1 - p**2) * v - p + force)
    return step * xp.sum(position**2 + speed**2 + force**2), defects


def control_with_talweg(steps):
    tw = load_talweg()
    start = dict.fromkeys(["position", "speed", "force"], np.zeros(steps))
    dynamics = {"type": "eq", "fun": lambda w: control(**w, xp=np)[1]}
    limits = {"lower": {"force": -0.75, "position": -0.25}, "upper": {"force": 1.0}}

    def cost(w):
        return control(**w, xp=np)[0]

    return lambda: tw.minimize(cost, start, constraints=dynamics, **limits).cost


def ipopt_solver(steps):
    from types import SimpleNamespace

    import casadi

    parts = [casadi.MX.sym(name, steps) for name in "pvf"]
    cost, defects = control(*parts, SimpleNamespace(append=casadi.vertcat, sum=casadi.sum1))
    problem = {"x": casadi.vertcat(*parts), "f": cost, "g": casadi.vertcat(*defects)}
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    solver = casadi.nlpsol("control", "ipopt", problem, options)
    lower, upper = np.repeat([-0.25, -np.inf, -0.75], steps), np.repeat([np.inf, np.inf, 1], steps)
    return lambda: float(solver(x0=0, lbx=lower, ubx=upper, lbg=0, ubg=0)["f"])


def control_with_ipopt(steps):
    import casadi

    casadi.load_nlpsol("ipopt")
    return lambda: ipopt_solver(steps)()


def near(least, share):
    return lambda cost: abs(cost - least) <= share * least


@row("sparse-newton", target=1)
def poses_warm(count=5001):
    runs = {"talweg": poses_with_talweg(count), "GTSAM": poses_with_gtsam(count)}
    return warm(runs, near(runs["GTSAM"](), 1e-3))


@row("sparse-newton-cold", target=1)
def poses_cold(count=5001):
    runs = {"talweg": poses_with_talweg, "GTSAM": poses_with_gtsam}
    return cold(runs, near(poses_with_gtsam(count)(), 1e-3), count)


@row("constrained", target=1)
def control_warm(steps=1000):
    runs = {"talweg": control_with_talweg(steps), "IPOPT": ipopt_solver(steps)}
    return warm(runs, near(runs["IPOPT"](), 1e-5))


@row("constrained-cold", target=2)
def control_cold(steps=1000):
    runs = {"talweg": control_with_talweg, "IPOPT": control_with_ipopt}
    return cold(runs, near(ipopt_solver(steps)(), 1e-5), steps)
