"""A broken run, resumed, ends on the bits of an unbroken one."""

import errno
import json
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import talweg as tw
from talweg.driver import checkpoint, loop
from talweg.objective.programs.quantities import GRADIENT
from tests.regression import DATA, START, X, Y
from tests.trace.checking import is_traced

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
SGD = {"method": "sgd", "learning_rate": 0.01, "max_iter": 3}


def robust(w, x, y):
    return np.log1p((x @ w - y) ** 2)


def fit(cost=robust, start=START, data=DATA, **options):
    return tw.minimize(cost, start, data, **options)


class Killed(BaseException):
    pass


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "SHARE", np.inf)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return tmp_path / "run.talweg"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "lbfgs", "l1": 0.1},
        {"method": "newton", "starts": 3},
        {"learning_rate": tw.rates.Shrink(0.8), "max_iter": 20},
        {"learning_rate": "steepest"},
        {"method": "adam", "batch_size": 2, "lower": -1},
        {"method": "momentum", "learning_rate": 0.01, "max_iter": 40, "tol": 0},
        {"method": "adam", "batch_size": 2, "learning_rate": tw.rates.Cosine(0.1, epochs=3)},
    ],
)
def test_a_run_killed_after_every_save_ends_on_the_same_bits(options, path, monkeypatch):
    monkeypatch.setattr("talweg.methods.first_order.updater.MOST_STEPS", 5)
    options = {"max_iter": 12} | options
    unbroken, save, saves = fit(**options), checkpoint.Checkpoint.save, []

    def dying(self, runs):
        save(self, runs)
        saves.append(self)
        if saves.count(self) == 3:
            raise Killed

    monkeypatch.setattr(checkpoint.Checkpoint, "save", dying)
    for _ in range(200):
        try:
            resumed = fit(checkpoint=path, **options)
            break
        except Killed:
            pass
    assert len(set(saves)) > 2 and resumed.status == unbroken.status
    for name, column in vars(unbroken.history).items():
        assert np.array_equal(getattr(resumed.history, name), column), name


def test_a_finished_run_is_not_repeated_but_can_be_extended(path):
    first, seen = fit(checkpoint=path, **SGD), []
    assert (fit(checkpoint=path, callback=seen.append, **SGD).params == first.params).all()
    longer = fit(checkpoint=path, callback=seen.append, **SGD | {"max_iter": 5})
    assert [state.iteration for state in seen] == [4, 5]
    assert (longer.params == fit(**SGD | {"max_iter": 5}).params).all()


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"cost": lambda w, x, y: (x @ w - y) ** 2}, "cost"),
        ({"cost": lambda w, x, y: robust(w, x, y) + np.maximum(-w[1], 0)}, "cost"),
        ({"data": (X[::-1], Y[::-1])}, "data"),
        ({"sample_weight": np.arange(23)}, "sample_weight"),
        ({"start": START + 1}, "start"),
        ({"method": "adam"}, "method"),
        ({"learning_rate": 0.02}, "learning rate"),
        ({"l2": 0.1}, "penalty"),
        ({"upper": 9}, "set of bounds"),
        ({"seed": 1}, "seed"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(change, name, path):
    fit(checkpoint=path, **SGD)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=f"another {name}"):
        fit(checkpoint=path, **SGD | change)
    assert path.read_bytes() == saved


def test_damage_is_refused_or_harmless(path):
    expected, saved = fit(checkpoint=path, **SGD).params, path.read_bytes()
    random, refused = np.random.RandomState(0), 0
    for trial in range(80):
        damaged = bytearray(saved[: trial * 150] if trial < 20 else saved)
        if trial >= 20:
            damaged[random.randint(len(saved))] ^= 1 << random.randint(8)
        path.write_bytes(damaged)
        try:
            assert (fit(checkpoint=path, **SGD).params == expected).all()
        except ValueError as error:
            assert "is damaged" in str(error) and path.read_bytes() == damaged
            refused += 1
    assert refused > 60


def test_a_newer_version_is_refused(path):
    with path.open("wb") as file:
        np.savez(file, header=json.dumps({"format": "talweg checkpoint", "version": 3}).encode())
    with pytest.raises(ValueError, match="version 3"):
        fit(checkpoint=path)


def test_a_full_disk_loses_nothing(path, monkeypatch):
    fit(checkpoint=path, **SGD)
    saved = path.read_bytes()

    def full(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.warns(RuntimeWarning, match="No space left") as caught:
        assert fit(checkpoint=path, **SGD | {"max_iter": 6}).iterations == 6
    assert len(caught) == 1 and path.read_bytes() == saved and list(path.parent.iterdir()) == [path]


def test_a_path_that_cannot_be_written_fails_before_any_work(path):
    with pytest.raises(FileNotFoundError):
        fit(checkpoint=path / "run", callback=pytest.fail)


def test_another_processors_rounding_does_not_matter(path):
    def reordered(w, x, y):
        return np.log(1 + (y - np.sum(w * x)) * (y - w @ x))

    fit(checkpoint=path, **SGD)
    nudged, seen = (np.nextafter(X, np.inf), np.nextafter(Y, -np.inf)), []
    longer = SGD | {"max_iter": 5}
    result = fit(reordered, data=nudged, checkpoint=path, callback=seen.append, **longer)
    assert seen[0].iteration == 4
    np.testing.assert_allclose(result.params, fit(**longer).params, rtol=1e-10)


@dataclass
class Velocity:
    last: np.ndarray


class HeavyBall(tw.methods.Method):
    def begin(self, problem, point):
        return Velocity(np.zeros(len(point.x)))

    def advance(self, problem, point, state, limit):
        state.last = 0.5 * state.last + point.gradient
        return tw.methods.Step(problem.evaluate(point.x - 0.1 * state.last), 0.1)


def test_a_users_own_method_resumes_and_is_judged(path):
    fit(method=HeavyBall(), checkpoint=path, max_iter=3)
    own = fit(method=HeavyBall(), checkpoint=path)
    textbook = fit(method=tw.methods.Momentum(0.5), learning_rate=0.1)
    assert own.converged and own.cost == pytest.approx(textbook.cost, rel=1e-9)
    np.testing.assert_allclose(own.history.params[:40], textbook.history.params[:40], rtol=1e-12)


@dataclass
class Nested:
    pair: tuple[np.ndarray, Velocity]
    several: tuple[Velocity, ...]
    perhaps: list[Velocity] | None


class Descent(tw.methods.Method):
    def __init__(self, rate):
        self.rate, self.scales, self.shape = rate, np.ones(3), lambda gradient: gradient

    def begin(self, problem, point):
        kept = Velocity(point.x)
        return Nested((point.x, kept), (kept, kept, kept), [kept])

    def advance(self, problem, point, state, limit):
        assert isinstance(state.pair, tuple) and isinstance(state.perhaps, list)
        for kept in state.pair[1], *state.several, *state.perhaps:
            assert (kept.last == START).all()
        move = self.rate * self.scales * self.shape(point.gradient)
        return tw.methods.Step(problem.evaluate(point.x - move), self.rate)


def test_a_state_may_hold_tuples_of_mixed_types(path):
    first, second = Descent(0.1), Descent(0.1)  # whose functions have different addresses
    fit(method=first, checkpoint=path, max_iter=2)
    resumed = fit(method=second, checkpoint=path, max_iter=4)
    assert resumed.params == pytest.approx(fit(learning_rate=0.1, max_iter=4).params, rel=1e-12)


@pytest.mark.parametrize("change", [{"rate": 0.3}, {"scales": np.array([1, 1, 2.0])}])
def test_a_method_that_is_no_dataclass_is_known_by_its_settings_too(change, path):
    fit(method=(method := Descent(0.1)), checkpoint=path, max_iter=2)
    vars(method).update(change)
    with pytest.raises(ValueError, match="another setting of the method"):
        fit(method=method, checkpoint=path, max_iter=4)


def kinked(w):
    return np.sum((w - 1) ** 2) + 3 * abs(w[0] - w[1] + 0.3)


def report(result):
    return result.message, result.notes, result.iterations, result.evaluations, *result.params


@pytest.mark.parametrize(
    "options",
    [{}, {"cost": kinked, "start": [3.0, 0], "data": None}, {"starts": 3}, SGD, SGD | {"tol": 0}],
)
def test_a_checkpoint_changes_no_message_or_count_however_often_it_is_opened(options, path):
    expected = report(fit(**options))
    for _ in range(3):
        assert report(fit(checkpoint=path, **options)) == expected


def test_a_run_killed_in_its_last_check_finds_the_same_verdict(path, monkeypatch):
    expected, check = fit(kinked, [3.0, 0], None), loop.check

    def dying(*arguments):
        if (verdict := check(*arguments)).status == "converged":
            raise Killed
        return verdict

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(loop, "check", dying)
        fit(kinked, [3.0, 0], None, checkpoint=path)
    assert fit(kinked, [3.0, 0], None, checkpoint=path).message == expected.message


def test_a_verdict_at_the_end_of_a_budget_does_not_end_a_longer_run(path):
    options = {"learning_rate": 0.5, "tol": 0, "checkpoint": path}
    assert fit(lambda w: (w - 1) ** 2, 0.0, None, max_iter=3, **options).converged
    assert fit(lambda w: (w - 1) ** 2, 0.0, None, max_iter=5, **options).iterations == 5


def test_a_run_that_began_again_on_the_function_itself_is_saved_too(path):
    def cost(w):
        return (w - 3) ** 2 + (0 if is_traced() else np.maximum(w - 2, 0) ** 3)

    options, seen = {"learning_rate": 0.1, "tol": 0, "checkpoint": path}, []
    with pytest.warns(UserWarning, match="Finite differences"):
        first = fit(cost, 0.0, None, max_iter=60, **options)
    resumed = fit(cost, 0.0, None, max_iter=62, callback=seen.append, **options)
    assert [state.iteration for state in seen] == [61, 62] and resumed.notes == first.notes
    assert resumed.params == pytest.approx(2 + (7**0.5 - 1) / 3)


def test_a_run_on_kinks_resumes_to_the_same_bits(path):
    def absolute(w, x, y):
        return abs(x @ w - y)

    for count in range(1, 12):
        fit(absolute, checkpoint=path, max_iter=count)
    assert np.array_equal(fit(absolute, checkpoint=path).params, fit(absolute).params)


def test_a_larger_budget_extends_every_start(path):
    fit(checkpoint=path, starts=3, max_iter=1)
    resumed, unbroken = fit(checkpoint=path, starts=3, max_iter=40), fit(starts=3, max_iter=40)
    assert [each.status for each in resumed.minima] == [each.status for each in unbroken.minima]
    np.testing.assert_array_equal(resumed.params, unbroken.params)


def test_a_larger_budget_gives_a_shrinking_rate_its_earlier_attempts_back(path):
    """Momentum's first steps overshoot, so a short run ends above its start and a long one not."""
    options = {"method": "momentum", "learning_rate": tw.rates.Shrink(1.5)}

    def run(budget, **more):
        return tw.minimize(lambda w: (w - 3) ** 2, 10.0, max_iter=budget, **options, **more)

    short, resumed, unbroken = run(1, checkpoint=path), run(90, checkpoint=path), run(90)
    assert short.history.learning_rate[-1] < unbroken.history.learning_rate[-1]
    np.testing.assert_array_equal(resumed.history.params, unbroken.history.params)


@pytest.mark.parametrize("last", [10, 40, 90])
def test_a_run_that_is_compiled_on_the_way_resumes_to_the_same_bits(path, last):
    random = np.random.default_rng(0)
    distances, start = pdist(random.normal(size=(200, 5))), random.normal(size=(200, 2))

    def run(**options):
        return tw.minimize(lambda w: np.sum((pdist(w) - distances) ** 2), start, **options)

    def kill(state):
        if state.iteration == last:
            raise Killed

    with pytest.raises(Killed):
        run(checkpoint=path, callback=kill)
    unbroken = run()
    assert unbroken._problem.cost._plan(GRADIENT)[0].native
    assert not unbroken._problem.cost.changed(spent=None)._plan(GRADIENT)[0].native
    assert np.array_equal(run(checkpoint=path).params, unbroken.params)
