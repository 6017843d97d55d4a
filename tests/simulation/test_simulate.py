"""Runs against plain iteration, python-control and the exact analyses."""

import math
import multiprocessing
import pickle
import re
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import control as ct
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import optlti as ol

Q = np.array([[2.0, 1, 0], [1, 5, 1], [0, 1, 9]])
SMOOTH = ct.tf([0.5, 0], [1, -0.5], True)
DIRECT = ct.ss(1, [[-0.1, 1]], [[1], [1]], [[0, 1], [0.1, 0.5]], True)
METHODS = {
    "descent": ol.gradient_descent,
    "heavy ball": ol.heavy_ball,
    "gradient noise": lambda p: ol.nesterov(p, noise="gradient"),
    "previous": lambda p: ol.nesterov(p, output="previous"),
    "objective": lambda p: ol.nesterov(p, output="objective"),
    "triple": lambda p: ol.triple_momentum(p, output="objective"),
    "delayed": lambda p: ol.heavy_ball(p, alpha=0.03, beta=0.2).with_delay(3),
    "filtered": lambda p: ol.gradient_descent(p, alpha=0.1).with_filter(SMOOTH),
    "coloured": lambda p: ol.nesterov(p).with_noise_filter(SMOOTH),
    "loop": lambda p: ol.from_loop(ct.tf([0.1, 0], [1, -1.3, 0.3], True), p),
    "multistep": lambda p: ol.multistep(p, [1.2, -0.2], [0.06, 0.02]),
    "decay": lambda p: ol.sgd(p, 0.05, 0.5, weight_decay=1),
    "feedthrough": lambda p: ol.from_plant(DIRECT, p),
}
PROBLEMS = {
    "dense": Q,
    "sparse": sparse.coo_array(Q),
    "spectrum": ol.spectrum([9, 1, 3], [1, 2, 1]),
    "torus": ol.torus((3, 4)),
    "network": ol.network(nx.petersen_graph()),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("method", METHODS)
def test_runs_agree_with_the_prediction(method, problem):
    system = METHODS[method](PROBLEMS[problem])
    start = np.arange(system.problem.n)
    run = ol.simulate(system, trials=200, start=start, sigma=0.5)
    assert abs(run.variance - ol.variance(system) / 4) < 2 * run.variance.error < 0.1 * run.variance
    assert (abs(run.mean_square - run.prediction) <= 3 * run.error + 1e-9).all()
    assert not run.diverged


@pytest.mark.parametrize("method", METHODS)
def test_noise_enters_as_in_python_control(method):
    system = METHODS[method](Q)
    noise = np.random.Generator(np.random.SFC64([7, 0])).standard_normal((101, 3))
    z = ct.forced_response(system.realize(), inputs=noise.T).outputs
    run = ol.simulate(system, 100, trials=1, seed=7)
    np.testing.assert_allclose(run.mean_square, np.square(z).sum(axis=0), rtol=1e-9, atol=1e-25)


@pytest.mark.parametrize("problem", ["dense", "torus"])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "feedthrough"])
def test_steps_are_numbered_as_in_hump(method, problem):
    system = METHODS[method](PROBLEMS[problem])
    count, n = system.algorithm.iterates or system.algorithm.order, system.problem.n
    for rows in {1, count, count + bool(system.algorithm.iterates)}:
        start = np.random.default_rng(rows).normal(size=(rows, n))
        before = max(rows, count) - 1 if system.algorithm.iterates else 0
        expected = ol.hump(system, start=start).curve(before + 30)[1]
        run = ol.simulate(system, 30, start=start, sigma=0)
        np.testing.assert_allclose(run.distance, expected, rtol=1e-8, atol=1e-13)


def test_the_talks_experiment_by_plain_iteration():
    H = np.diag([1.0, 1e4])
    system, x = ol.heavy_ball(H), [np.zeros(2), np.ones(2)]
    for _ in range(300):
        x.append(x[-1] - system.alpha * H @ x[-1] + system.beta * (x[-1] - x[-2]))
    run = ol.simulate(system, 300, start=x[:2], sigma=0, keep=True)
    np.testing.assert_allclose(run.path, x, rtol=1e-9)
    np.testing.assert_allclose(run.objective, [point @ H @ point / 2 for point in x], rtol=1e-9)
    assert run.distance.argmax() == ol.hump(system, start=x[:2]).step == 50
    assert not run.diverged


def test_the_last_update_is_kept():
    half = {"alpha": 0.5, "beta": 0.5}
    for system, start, expected in [
        (ol.heavy_ball([[1]], **half), [8], [8, 8, 4]),
        (ol.heavy_ball([[1]], **half), [1, 2, 6, 8], [1, 2, 6, 8, 5]),
        (ol.scheduled([[1]], [0.5], 0.5), [8], [8, 8, 4]),
        (ol.gradient_descent([[1]], alpha=0.5).with_delay(3), [8], [8, 8, 8, 8, 4]),
    ]:
        run = ol.simulate(system, 1, start=start, sigma=0, keep=True)
        assert run.distance.tolist() == run.path[:, 0].tolist() == expected
        assert run.objective.tolist() == [x * x / 2 for x in expected]
        assert len(run.mean_square) == 2


def test_a_network_converges_past_the_rounding_of_its_average():
    run = ol.simulate(ol.nesterov(ol.torus(5)), 200, start=[1e3, 2, 3, 4, 5.1], sigma=0)
    assert run.distance[-1] < 1e-60


@pytest.mark.parametrize("trials", [2, 40])
def test_intervals_cover_the_truth_despite_correlation(trials):
    system = ol.heavy_ball(np.diag([1, 9]))
    runs = (ol.simulate(system, trials=trials, seed=seed) for seed in range(100))
    errors = np.array([(run.variance - ol.variance(system)) / run.variance.error for run in runs])
    assert (abs(errors) < 1).mean() >= 0.87
    assert 0.3 < errors.std() < 0.75  # an exact 95% interval gives about 0.5


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "decay"])
def test_a_moved_quadratic_of_the_users_gives_the_same_run(method, vectorized):
    system, best = METHODS[method](Q), np.array([3.0, -1, 2])

    def gradient(x):
        x -= best[:, None] if vectorized else best  # writing to the argument does no harm
        return Q @ x

    own = {
        "gradient": gradient,
        "objective": lambda x: 7 + (gradient(x) * x).sum(axis=0) / 2,
        "minimizer": best,
        "vectorized": vectorized,
    }
    plain = ol.simulate(system, 40, trials=5, start=[1, 1, 1])
    moved = ol.simulate(system, 40, trials=5, start=best + 1, **own)
    for name in ("distance", "objective", "mean_square"):
        np.testing.assert_allclose(getattr(moved, name), getattr(plain, name), rtol=1e-9)
    assert pickle.loads(pickle.dumps(moved)).prediction is None


def test_weight_decay_moves_the_minimizer():
    best = np.linalg.solve(Q + 2 * np.eye(3), np.ones(3))
    system = ol.sgd(Q, 0.05, 0.5, weight_decay=2)
    run = ol.simulate(
        system, start=[0, 0, 0], sigma=0, gradient=lambda x: Q @ x - 1, minimizer=best
    )
    assert run.distance[-1] < 1e-6 * run.distance[0]


def three_slopes(x):
    return np.where(x < 1, 25 * x, np.where(x < 2, x + 24, 25 * x - 24))


@pytest.mark.parametrize(("start", "cycles"), [(3.06, False), (3.3, True), (3.47, False)])
def test_heavy_balls_limit_cycle(start, cycles):
    system = ol.heavy_ball(ol.interval(1, 25))
    own = {"gradient": three_slopes, "minimizer": 0}
    run = ol.simulate(system, 300, start=start, sigma=0, keep=True, **own)
    expected = np.array([-2208, 792, 2592]) / 1225 * cycles
    np.testing.assert_allclose(np.sort(run.path[-3:, 0]), expected, atol=1e-12)
    assert not run.diverged


@pytest.mark.parametrize(("steps", "sigma"), [(None, 0), (30, 1), (5000, 1)])
def test_divergence_is_reported(steps, sigma):
    run = ol.simulate(ol.heavy_ball(Q, alpha=1), steps, start=[1, 2, 3], sigma=sigma)
    assert run.diverged and run.variance == math.inf and "diverged" in repr(run)
    for values in (run.distance, run.objective, run.mean_square, run.prediction):
        assert not np.isnan(values).any()
    assert np.isinf(run.distance[-1]) == (steps == 5000)
    for quantity in ("variance", "distance", "objective"):
        plot = run.plot(quantity)
        plot.figure.canvas.draw()
        assert "diverged" in plot.lines[0, 0][0].get_label()


@pytest.mark.parametrize("gradient", [lambda x: 30 * x, lambda x: x**3, np.sinh])
def test_divergence_on_the_users_function_is_reported(gradient):
    system = ol.gradient_descent(ol.interval(1, 3))
    run = ol.simulate(system, 50, start=5, gradient=gradient, minimizer=0)
    assert run.diverged and not np.isnan([run.distance, run.error]).any()


def test_no_variance_is_given_before_the_steady_state():
    slow = ol.gradient_descent(np.diag([1, 1000]))
    for run, message in [
        (ol.simulate(slow, 100), "too short"),
        (ol.simulate(ol.gradient_descent(Q), 80, start=[1e30, 0, 0]), "too short|not steady"),
        (ol.simulate(slow, 100, burn_in=0, trials=500), "not steady"),
        (ol.simulate(slow, 100, burn_in=50, trials=1), "One short trial"),
        (ol.simulate(slow, 100, sigma=0), "no noise"),
    ]:
        assert "final distance" in repr(run)
        with pytest.raises(ValueError, match=message):
            float(run.variance)
    far = ol.simulate(ol.gradient_descent(Q), start=[1e30, 0, 0]).variance
    assert abs(far - ol.variance(ol.gradient_descent(Q))) < 2 * far.error


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_scale_changes_nothing(scale):
    plain, scaled = (ol.simulate(ol.nesterov(Q * s, noise="gradient")) for s in (1, scale))
    assert scaled.variance * scale**2 == pytest.approx(plain.variance, rel=1e-9)
    assert scaled.variance.error * scale**2 == pytest.approx(plain.variance.error, rel=1e-9)
    np.testing.assert_allclose(scaled.error * scale**2, plain.error, rtol=1e-6)


def test_starts_as_users_have_them():
    system, clean = ol.nesterov(Q), np.array([1.0, 0, 1])
    expected = ol.simulate(system, 9, start=clean).distance
    for start in (
        clean > 0,
        clean[:, None],
        pd.Series(clean),
        [[1, 0, 1]],
        np.float32([clean] * 2),
    ):
        np.testing.assert_array_equal(ol.simulate(system, 9.0, start=start).distance, expected)
    assert clean.tolist() == [1, 0, 1]
    assert (ol.simulate(system, 9, start=clean, seed=1).distance != expected).any()


def test_memory_does_not_grow_with_trials_times_steps_times_n():
    system = ol.nesterov(ol.torus(32, dim=2))
    tracemalloc.start()
    ol.simulate(system, 100, trials=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * 100 * 1024 / 10


def assert_as_serial(executor):
    own = {"gradient": np.sinh, "objective": np.cosh, "minimizer": 0, "sigma": 0.1, "trials": 30}
    for system, options in [
        (ol.nesterov(ol.torus(32, dim=2)), {"trials": 70, "keep": True}),
        (ol.scheduled(sparse.diags_array(np.arange(1.0, 999)), lambda k: 1e-3), {"trials": 70}),
        (ol.gradient_descent(ol.interval(1, 2)), own),
    ]:
        serial = ol.simulate(system, 20, **options)
        parallel = ol.simulate(system, 20, executor=executor, **options)
        for name in ("distance", "objective", "mean_square", "error", "path"):
            np.testing.assert_array_equal(getattr(parallel, name), getattr(serial, name))
    assert (parallel.variance, parallel.variance.error) == (serial.variance, serial.variance.error)


def test_a_process_pool_gives_the_serial_result():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_as_serial(pool)


def test_a_dask_cluster_gives_the_serial_result():
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, processes=False, **loopback, **quiet) as cluster,
        Client(cluster) as client,
    ):
        assert_as_serial(client.get_executor())


def test_plots_show_the_run_over_its_prediction():
    run = ol.simulate(ol.heavy_ball(Q, name="$a_1$"), 20_000, trials=2)
    plot = run.plot()
    simulated, predicted = plot.lines[0, 0]
    assert len(simulated.get_xdata()) < 12_000
    assert simulated.get_ydata().max() == run.mean_square.max()
    assert predicted.get_ydata()[-1] == pytest.approx(ol.variance(ol.heavy_ball(Q)))
    run.plot(ax=plot.axes, label="again")
    texts = [text.get_text() for text in plot.axes[0, 0].get_legend().get_texts()]
    assert texts == [r"\$a_1\$", "prediction", "again"]


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        (ol.gradient_flow(Q), {}, "flow"),
        (ct.tf(1, [1, 0.5], True), {}, "needs a method"),
        (ol.nesterov(ol.interval(1, 2)), {}, "no one function"),
        (ol.nesterov(ol.torus(10_000, dim=3)), {}, "past the limit"),
        (ol.gradient_descent(np.diag([1, 1e9])), {}, "steps to settle"),
        (ol.nesterov(Q), {"steps": 1e12}, "past the limit"),
        (ol.gradient_descent([[1]]), {"steps": 1e7, "trials": 1e7}, "limit of 1e.13"),
        (ol.scheduled(Q, lambda k: 1 / 0), {"steps": 1e7, "trials": 1e6}, "limit of 1e.13"),
        (ol.nesterov(ol.torus(1000, dim=2)), {"trials": 1e4}, "limit of 1e.13"),
        (ol.nesterov(Q), {"trials": 0}, "whole number"),
        (ol.nesterov(Q), {"sigma": -1}, "standard deviation"),
        (ol.nesterov(Q), {"start": [1, 2]}, "length 3, or the 2"),
        (ol.nesterov(Q), {"start": []}, "length 3"),
        (ol.nesterov(Q), {"start": [1e200, 0, 0]}, "rescale"),
        (ol.nesterov(Q * 1e100), {"start": [1e140, 0, 0]}, "Rescale"),
        (ol.nesterov(Q), {"steps": 10, "burn_in": 10}, "burn_in"),
        (ol.nesterov(Q), {"executor": 4}, "Executor"),
        (ol.nesterov(Q), {"minimizer": [0, 0, 0]}, "`gradient`"),
        (ol.nesterov(Q), {"gradient": np.sinh}, "minimizer="),
        (ol.nesterov(Q), {"gradient": np.sum, "minimizer": [0, 0]}, "returned shape"),
        (ol.nesterov(Q), {"gradient": lambda x: None, "minimizer": 0}, "real numbers"),
        (ol.nesterov(Q), {"gradient": lambda x: x * np.nan, "minimizer": 0}, "at the start"),
        (ol.nesterov(Q, output="objective"), {"gradient": np.sinh, "minimizer": 0}, "objective="),
    ],
)
def test_refusals(system, options, message):
    with pytest.raises((TypeError, ValueError, OverflowError), match=message):
        ol.simulate(system, **options)


@pytest.mark.parametrize("least", [0.003, 0])
def test_no_variance_is_given_on_a_function_far_flatter_than_the_problem(least):
    system, H = ol.gradient_descent(ol.interval(1, 10)), np.diag([least, 10])
    run = ol.simulate(system, gradient=H.dot, minimizer=[0, 0], vectorized=True, trials=200)
    with pytest.raises(ValueError, match="below the problem's m"):
        print(run.variance)


@pytest.mark.parametrize("method", [ol.gradient_descent, ol.heavy_ball])
def test_one_flat_direction_among_many_is_found_with_the_steps_that_it_needs(method):
    system, curvatures = method(ol.interval(1, 10)), np.r_[0.05, np.linspace(1, 10, 40)]
    own = {"gradient": np.diag(curvatures).dot, "minimizer": np.zeros(41), "vectorized": True}
    with pytest.raises(ValueError, match=r"curvature 0\.05") as refusal:
        print(ol.simulate(system, **own).variance)
    J = ol.simulate(system, int(re.search(r"steps=(\d+)", str(refusal.value))[1]), **own).variance
    assert abs(J - ol.variance(system.on(ol.spectrum(curvatures)))) < 2 * J.error < 0.3 * J
