"""Impulse responses, covariances and gain curves."""

import control as ct
import networkx as nx
import numpy as np
import pytest
import scipy.signal
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import optlti as ol

Q = np.array([[3.0, 1, 0], [1, 8, 2], [0, 2, 20]])


def test_the_default_horizon_shows_it_all():
    system = ct.tf(1, [1, -0.99], True)
    response = ol.impulse_response(system)
    assert isinstance(response, ct.TimeResponseData) and response.kind == "exact"
    assert (response.outputs**2).sum() == pytest.approx(1 / (1 - 0.99**2), rel=1e-9)
    assert ol.settling_time(system, 0.02) == 390
    assert list(response.to_pandas()["norm"]) == list(response.outputs)


@pytest.mark.parametrize("engine", ["control", "modal"])
def test_the_pulse_has_height_one_whatever_the_dt(engine):
    response = ol.impulse_response(ct.tf(1, [1, -0.5], 0.1), 3, engine=engine)
    np.testing.assert_allclose([response.time, response.outputs], [[0, 1, 2, 3], [0, 1, 0.5, 0.25]])


def test_a_long_response_is_sampled_at_whole_steps():
    response = ol.impulse_response(ol.gradient_descent(ol.spectrum([1, 1e12])))
    steps = response.time[1:]
    assert steps[-1] > 5e12 and len(steps) < 4000 and not (steps % 1).any()
    expected = np.sqrt(2) * np.exp((steps - 1) * np.log1p(-2 / (1e12 + 1)))
    np.testing.assert_allclose(response.outputs[1:], expected, rtol=1e-12)


def test_a_continuous_response_at_chosen_times():
    system, times = ct.tf(1, [1, 0.4, 1]), [7.3, 0, 1e-3, 20.1]
    omega = np.sqrt(0.96)
    expected = np.exp(-0.2 * np.array(times)) * np.sin(omega * np.array(times)) / omega
    found = ol.impulse_response(system, times, channels=(0, 0)).outputs
    np.testing.assert_allclose(found, expected, atol=1e-12)
    whole = ol.impulse_response(system)
    assert np.trapezoid(whole.outputs**2, whole.time) == pytest.approx(1.25, rel=1e-6)


@pytest.mark.parametrize("problem", [Q, ol.torus(4)], ids=["matrix", "torus"])
def test_modes_and_channels(problem):
    system, steps = ol.triple_momentum(problem), np.arange(30)
    pulses = ct.impulse_response(system, steps).y
    for subject in (system, system.realize()):
        found = ol.impulse_response(subject, steps, channels=[(0, 1), (2, 2)]).y
        np.testing.assert_allclose(found, [pulses[0, 1], pulses[2, 2]], atol=1e-13)
    found = ol.impulse_response(system, steps, modes=[3.5]).outputs
    np.testing.assert_allclose(
        found, ct.impulse_response(system.mode(3.5), steps).outputs, atol=1e-13
    )


@pytest.mark.parametrize(
    "problem", [ol.torus(50_001), ol.spectrum(np.geomspace(1, 1e4, 30_000))], ids=repr
)
def test_an_estimated_curve_says_so_and_covers_the_truth(problem):
    system, modes = ol.heavy_ball(problem), problem.spectrum.modes()
    response, values = ol.impulse_response(system, 1500), modes.values
    older, newer, norms = 0 * values, np.sqrt(modes.weights), [0]
    for _ in range(1500):
        norms.append(np.linalg.norm(newer))
        older, newer = (
            newer,
            (1 + system.beta - system.alpha * values) * newer - system.beta * older,
        )
    assert response.kind == "estimate" and response.energy.kind == "exact"
    assert (abs(response.outputs - norms) <= response.error + 1e-9 * np.array(norms)).all()


@pytest.mark.parametrize("engine", ["control", "modal"])
@pytest.mark.parametrize(
    "problem", [Q, ol.torus((2, 3)), ol.network(nx.star_graph(4)), ol.spectrum([5, 1])], ids=str
)
def test_covariance_against_the_lyapunov_recursion(problem, engine):
    system = ol.nesterov(problem)
    plain = system.realize("original")
    P, history = 0 * plain.A, []
    for _ in range(200):
        history.append(plain.C @ P @ plain.C.T)
        P = plain.A @ P @ plain.A.T + plain.B @ plain.B.T
    for subject in (system, plain):
        for step in (0, 1, 7, None):
            expected = history[-1 if step is None else step]
            np.testing.assert_allclose(
                ol.covariance(subject, step=step, engine=engine), expected, atol=1e-11
            )
            found = ol.covariance(subject, diagonal=True, step=step, engine=engine)
            np.testing.assert_allclose(found, np.diag(expected), atol=1e-11)
        growth = ol.variance_response(subject, 199).outputs
        np.testing.assert_allclose(growth, np.trace(history, axis1=1, axis2=2), rtol=1e-12)


def test_the_variance_of_a_flow_and_of_a_random_walk_in_time():
    growth = ol.variance_response(ol.gradient_flow([[2]]), [0.3, 5]).outputs
    np.testing.assert_allclose(growth, -np.expm1(-4 * np.array([0.3, 5])) / 4, rtol=1e-11)
    walk = ol.gradient_descent(Q, alpha=0)
    np.testing.assert_allclose(ol.covariance(walk, step=10**9), 1e9 * np.eye(3), atol=1e-5)
    with pytest.raises(ValueError, match="step="):
        ol.covariance(walk)


def test_the_breakdown_adds_up():
    system = ol.nesterov(ol.torus(16, dim=2), output="objective")
    parts = ol.variance_by_eigenvalue(system)
    assert parts.multiplicities.sum() == 255
    assert parts.variances @ parts.multiplicities == pytest.approx(ct.norm(system, 2) ** 2)
    unstable = ol.variance_by_eigenvalue(ol.gradient_descent(ol.spectrum([1, 3]), alpha=1))
    assert list(unstable.variances) == [1, np.inf]


def test_the_gain_curve_reaches_pi():
    curve = ol.gain_response(ol.heavy_ball(ol.interval(1, 1e4)).mode(1e4))
    assert (curve.omega[0], curve.omega[-1]) == (0, np.pi)
    assert curve.gain[-1] == pytest.approx(101**2 / 4) == curve.peak


@pytest.mark.parametrize("count", [4, 2000])
def test_the_gain_curve_is_the_worst_over_the_modes(count):
    values = np.random.default_rng(1).uniform(1, 1e3, count)
    system = ol.nesterov(ol.spectrum(values))
    curve = ol.gain_response(system)
    z, step = np.exp(1j * curve.omega)[:, None], 1 - system.alpha * values
    expected = (1 / abs(z * z - step * ((1 + system.beta) * z - system.beta))).max(axis=1)
    np.testing.assert_allclose(curve.gain, expected, rtol=1e-9)


def test_poles_that_cannot_be_listed_are_a_labelled_sample():
    system = ol.heavy_ball(ol.torus(10_000, dim=3))
    found = ol.poles(system)
    assert "sample" in repr(found) and ol.pole_map(system).sampled
    np.testing.assert_allclose(abs(np.asarray(found)), np.sqrt(system.beta), rtol=1e-15)


def test_an_interior_maximum_over_an_unlisted_spectrum_is_a_bound():
    rng = np.random.default_rng(0)
    net = ol.torus(10_000, dim=3)
    system = ol.heavy_ball(net).with_noise_filter(ct.tf([1, 0, -2, 0, 1], [1, 0, 0, 0, 0], True))
    worst = ol.hinf_norm(system)
    assert worst.kind == "upper bound" and "≤" in repr(worst) and "≤" in str(ol.compare(system))
    assert ol.hinf_norm(system.on(ol.spectrum(rng.uniform(1, 11, 400)))) <= worst


@pytest.mark.parametrize("curvature", [1e-100, 1e-9, 1])
def test_a_time_far_shorter_than_any_pole(curvature):
    flow, times = ol.gradient_flow([[curvature]]), np.array([1e-7, 1e-3])
    expected = -np.expm1(-2 * curvature * times) / (2 * curvature)
    np.testing.assert_allclose(ol.variance_response(flow, times).outputs, expected, rtol=1e-12)
    np.testing.assert_allclose(ol.covariance(flow, step=1e-3), expected[1], rtol=1e-12)


def test_a_curve_that_overflows_can_be_drawn():
    response = ol.variance_response(ol.heavy_ball(Q, alpha=1), 2000)
    response.plot().figure.canvas.draw()
    assert response.outputs[-1] == np.inf


def test_ends_that_only_enclose_the_spectrum_give_bounds():
    values = 1 + 29 * np.linspace(0, 1, 20_000) ** 4  # too crowded at m for Lanczos to settle
    system = ol.heavy_ball(aslinearoperator(scipy.sparse.diags_array(values)))
    rate, gain = ol.rate(system), ol.margins(system).gain
    assert (rate.kind, ol.hump(system).kind, gain.kind) == ("upper bound",) * 2 + ("lower bound",)
    true = system.on(ol.spectrum(values))
    assert ol.rate(true) <= rate and ol.margins(true).gain >= gain


def test_the_toolbox_runs_when_it_is_asked_for():
    system = ct.tf(1, [1, -0.5], True)
    response = ol.impulse_response(system, [0, 2, 4, 6], engine="control")
    assert response.engine == "control" and response.outputs.tolist() == [0, 0.5, 0.125, 0.03125]
    for engine in ("control", "modal"):
        growth = ol.variance_response(system, [0, 2, 3], engine=engine)
        assert growth.engine == engine and growth.outputs == pytest.approx([0, 1.25, 1.3125])


@pytest.mark.parametrize("engine", ["control", "modal"])
@pytest.mark.parametrize(("gain", "kind"), [(1e160, "lower bound"), (1e-300, "upper bound")])
def test_a_response_whose_square_no_float_holds(gain, kind, engine):
    system = ct.tf(gain, [1, -0.5], True)
    response = ol.impulse_response(system, engine=engine)
    assert response.energy.kind == kind and 15 < len(response.time) < 30
    np.testing.assert_allclose(response.outputs[1:], gain * 0.5 ** response.time[:-1])
    with pytest.raises(OverflowError, match="Scale its input"):
        ol.variance_response(system)


def test_a_late_step_keeps_its_size():
    for pole in (0.5, 2.0):
        found = ol.impulse_response(ct.tf(1, [1, -pole], True), [1, 901]).outputs
        np.testing.assert_allclose(found, [1, pole**900])


@pytest.mark.parametrize("output", ["iterate", "objective"])
def test_the_gain_curve_behind_a_long_filter(output):
    values = np.linspace(1, 10, 400)
    zeros, poles, gain = scipy.signal.butter(8, 0.3, output="zpk")
    system = ol.gradient_descent(ol.spectrum(values), alpha=0.01, output=output)
    curve = ol.gain_response(system.with_filter(ct.zpk(zeros, poles, gain, True)))
    z = np.exp(1j * curve.omega)[:, None]
    F = gain * ((z - zeros) / (z - poles)).prod(axis=1, keepdims=True)
    weights = np.sqrt(values / 2) if output == "objective" else 1
    expected = (weights / abs(z - 1 + 0.01 * values * F)).max(axis=1)
    np.testing.assert_allclose(curve.gain, expected, rtol=1e-9 if output == "iterate" else 1e-3)


def test_the_horizon_waits_for_a_slow_mode_among_many_complex_ones():
    values = np.linspace(1, 2, 300) * np.exp(0.3j)
    values[152] = abs(values[152]) * np.exp(1.57j)
    found = ol.impulse_response(ol.gradient_flow(ol.spectrum(np.r_[values, values.conj()])))
    left = (np.exp(-2 * values.real * found.time[-1]) / values.real).sum()
    assert left < 1e-10 * found.energy


@pytest.mark.parametrize("step", [None, 1])
def test_white_noise_that_passes_through_has_no_covariance_at_any_time(step):
    with pytest.raises(ValueError, match="infinite at every time"):
        ol.covariance(ct.tf([1, 2], [1, 1]), step=step)
