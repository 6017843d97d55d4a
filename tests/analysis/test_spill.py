"""Chains whose groups of nodes ring at different frequencies, against their own recurrences."""

import control as ct
import flint
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy import integrate, linalg

import optlti as ol

s = ct.tf("s")


def chain(gains):
    return np.diag(gains) @ (np.eye(len(gains)) - np.eye(len(gains), k=-1))


def by_quadrature(M, own, coupling, resonances, top):
    """Return each node's variance. Back substitution at one frequency has nothing to spill."""

    def density(w):
        loop = own(w) * np.eye(len(M)) + coupling(w) * M
        return (abs(linalg.solve_triangular(loop, np.eye(len(M)), lower=True)) ** 2).sum(1) / np.pi

    size = np.max([density(w) for w in (0, *resonances)], axis=0)
    found, _ = integrate.quad_vec(lambda w: density(w) / size, 0, top, 0, 1e-12, points=resonances)
    return size * found


def momentum_variances(M, alpha, beta):
    resonances = np.arccos((1 + beta - alpha * np.unique(M.diagonal())) / (2 * np.sqrt(beta)))

    def own(w):
        return np.expm1(1j * w) * (1 - beta * np.exp(-1j * w))

    return by_quadrature(M, own, lambda _: alpha, resonances, np.pi)


def plain(system):
    return ct.ss(system.A, system.B, system.C, system.D, system.dt)


@pytest.mark.parametrize("form", [lambda system: system, plain], ids=["agents", "plain"])
@pytest.mark.parametrize(
    ("gains", "beta"),
    [
        (np.repeat([1, 2], 3), 0.99),
        (np.repeat([1, 2], 3), 0.9999),
        (np.repeat([1, 2], 12), 0.99),
        (np.repeat([1, 3, 2], 6), 0.99),
        (np.linspace(1, 2, 20), 0.99),
    ],
)
def test_every_variance(gains, beta, form):
    system = form(ol.momentum(ol.coupling(M := chain(gains)), 0.5, beta))
    truth = momentum_variances(M, 0.5, beta)
    assert np.asarray(ol.covariance(system, diagonal=True)) == pytest.approx(truth, rel=3e-9)
    assert ol.variance(system) == pytest.approx(truth.sum(), rel=3e-9)


def test_in_continuous_time():
    system = ol.multi_agent(1 / s**2, ol.coupling(M := chain(np.repeat([1, 3], 8))), 1 + s / 100)
    truth = by_quadrature(M, lambda w: -w * w, lambda w: 1 + 0.01j * w, [1, 3**0.5], 10)
    assert ol.variance(system) == pytest.approx(truth.sum(), rel=3e-9)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0.9999), (1.5, 0.999)])
def test_a_small_hierarchy(alpha, beta):
    graph = nx.DiGraph([(1, 0), (2, 1), (3, 1), (3, 2), (4, 2), (4, 3), (5, 3), (5, 4)])
    links = nx.to_numpy_array(graph, range(6))
    problem = ol.network(links, directed=True, leaders={0: 1})
    truth = momentum_variances(np.diag(links.sum(1) + np.eye(6)[0]) - links, alpha, beta).sum()
    assert ol.variance(ol.momentum(problem, alpha, beta)) == pytest.approx(truth, rel=3e-9)
    assert ol.variance(ol.tune(ol.heavy_ball, problem, "variance")) < 14


@pytest.mark.parametrize("seed", draws(6))
def test_a_mild_spill_leaves_the_transient_right(seed):
    rng = np.random.default_rng(seed)
    gains = np.repeat(rng.permutation([1, 2, 3]), rng.integers(2, 5, 3))
    system = ol.momentum(ol.coupling(chain(gains)), 0.5, rng.uniform(0.85, 0.95))
    settled, A = int(ol.settling_time(system, 0.01)), system.A.astype(np.longdouble)
    powers = [np.eye(len(A), dtype=A.dtype)]
    for _ in range(settled + 100):
        powers.append(A @ powers[-1])
    norms = np.linalg.norm(np.array(powers, float), 2, axis=(1, 2))
    assert ol.hump(system) == pytest.approx(norms.max(), rel=1e-9)
    assert np.flatnonzero(norms > 0.01).max() + 1 == settled


@pytest.mark.parametrize("form", [lambda system: system, plain], ids=["agents", "plain"])
def test_what_rounding_decides_is_refused(form):
    system = form(ol.momentum(ol.coupling(chain(np.repeat([1, 2], 12))), 0.5, 0.99))
    for figure in ol.hump, ol.settling_time, ol.impulse_response, ol.variance_response, ol.hump:
        with pytest.raises(ValueError, match="rounding decides"):
            figure(system)
    start = [
        np.linalg.norm(system.C @ np.linalg.matrix_power(system.A, k) @ system.B) for k in (4, 9)
    ]
    assert ol.impulse_response(system, [5, 10]).outputs == pytest.approx(start, rel=1e-10)


def test_a_slow_node_keeps_what_rounding_leaves_it():
    system = ol.momentum(ol.coupling(chain([1] * 30 + [1e-3])), 0.5, 0.9)
    assert ol.hump(system).kind == "exact"
    with pytest.raises(ValueError, match="rounding decides"):
        ol.settling_time(system)


def test_a_long_chain_is_not_stepped_through_a_spill():
    system = ol.momentum(ol.coupling(chain(np.repeat([1, 2], 100))), 1.2, 0.5)
    for figure in ol.variance, lambda one: ol.variance_response(one, np.arange(400)):
        with pytest.raises(ValueError, match="rounding decides"):
            figure(system)


def test_a_search_passes_on_the_cause_of_a_refusal():
    problem = ol.coupling(chain(np.repeat([1, 2], 12)))

    def method(problem, alpha):
        return ol.momentum(problem, alpha, 0.99)

    with pytest.raises(ValueError, match="rounding decides"):
        ol.tune(method, problem, "hump", bounds={"alpha": (0.5, 3)})


def test_a_start_that_cancels_what_the_chain_amplifies():
    system = ol.momentum(ol.coupling(chain([0.125] * 25 + [1] * 55)), 1, 0.5)
    with pytest.raises(ValueError, match="rounding decides"):
        ol.hump(system, start=np.ones(80))


@pytest.mark.parametrize("link", [0.01, 0.1, 10])
def test_the_strength_of_the_links_is_only_a_choice_of_units(link):
    def end_to_end(weight):
        M = chain([1] * 15 + [0.03] * 15)
        M += (weight - 1) * np.tril(M, -1)
        system = ol.momentum(ol.coupling(M), 2, 0.9)
        return ol.variance(system.with_noise(nodes=[0]).with_output(nodes=[29]))

    assert end_to_end(link) == pytest.approx(end_to_end(1) * link**58, rel=1e-9, abs=0)


def filtered(n):
    system = ol.gradient_descent(ol.coupling(chain([1] * n)), alpha=1.2)
    return system.with_output_filter(ct.tf([0.1, 0], [1, -0.9], True))


def test_whole_steps_leave_room_for_some_rounding():
    system = filtered(60)
    settled = int(ol.settling_time(system))
    with flint.ctx.workprec(300):
        powers = [flint.arb_mat(system.A.tolist()) ** k for k in (settled - 1, settled)]
    before, after = (np.linalg.norm(np.array(x.tolist()).astype(float), 2) for x in powers)
    assert after <= 0.01 < before


def test_a_table_and_a_run_go_on_without_a_settling_time():
    table = ol.compare(system := filtered(100))
    assert np.isnan(table[0]["settling_time"]) and table[0]["variance"] == ol.variance(system)
    assert "nan: rounding decides it" in repr(table)
    system = ol.gradient_descent(ol.coupling(M := chain([1] * 59 + [0.125])), alpha=1.25)
    run, step = ol.simulate(system, 10, sigma=0, start=np.ones(60)), np.eye(60) - 1.25 * M
    assert run.prediction[10] == pytest.approx((np.linalg.matrix_power(step, 10).sum(1) ** 2).sum())


@pytest.mark.parametrize("n", [8, 30])
@pytest.mark.parametrize(("name", "figure"), [("hump", ol.hump), ("settling", ol.settling_time)])
def test_a_map_leaves_out_what_rounding_decides(name, figure, n):
    problem = ol.coupling(chain(np.repeat([1, 2], n)))
    found = ol.parameter_map(ol.heavy_ball, problem, name, alpha=[0.4, 0.5], beta=[0.5, 0.999])
    truth = [figure(ol.momentum(problem, alpha, 0.5)) for alpha in found.alpha]
    assert found.values[0] == pytest.approx(truth, rel=1e-3) and np.isnan(found.values[1]).all()
    assert "no value" in [text.get_text() for text in found.plot().legend.get_texts()]


def test_a_spill_that_overflows_is_not_the_variance():
    system = ol.momentum(ol.coupling(chain(np.repeat([1, 2], 50))), 0.5, 0.99)
    with pytest.raises(ValueError, match="rounding decides"):
        ol.variance(system)


@pytest.mark.parametrize("form", [lambda system: system, plain], ids=["agents", "plain"])
@pytest.mark.parametrize("counts", [(8, 8), (15, 15), (20, 10)])
def test_a_faint_node_behind_a_loud_one(counts, form):
    M, n = chain(np.repeat([2, 0.1], counts)), sum(counts)
    system = form(ol.heavy_ball(ol.coupling(M), alpha=0.25, beta=0.9))
    true = momentum_variances(M, 0.25, 0.9)
    assert np.asarray(ol.covariance(system, diagonal=True)) == pytest.approx(true, 1e-8)
    mirrored = form(ol.heavy_ball(ol.coupling(M.T), alpha=0.25, beta=0.9))
    assert np.asarray(ol.variance_by_source(mirrored)) == pytest.approx(true, 1e-8)
    for channels in [(n - 1, 0)], [(n - 1, 0), (counts[0] - 1, 0)]:
        if n > 16:
            with pytest.raises(ValueError, match="rounding decides"):
                ol.impulse_response(system, 1500, channels=channels)
        else:
            h = np.reshape(ol.impulse_response(system, 1500, channels=channels).outputs, (-1, 1501))
            assert h[0] @ h[0] == pytest.approx(ol.variance(system[n - 1, 0]), 1e-8)


def test_a_faint_channel_is_followed_to_its_own_end():
    system = ol.multi_agent(1 / (s**2 + 0.3 * s), ol.coupling(chain(np.repeat([4, 0.01], [8, 15]))))
    found = ol.impulse_response(system, channels=[(22, 0)])
    energy = integrate.simpson(np.asarray(found.outputs) ** 2, found.time)
    assert energy / ol.variance(system[22, 0]) == pytest.approx(1, 1e-4)


def test_a_spill_through_three_groups_is_seen():
    M = chain(np.repeat([0.482, 3.181, 0.567, 1.343], [17, 17, 17, 16]))
    with pytest.raises(ValueError, match="rounding decides"):
        ol.impulse_response(ol.heavy_ball(ol.coupling(M), alpha=0.1712, beta=0.9066)[52, 5], 2000)


def test_a_table_has_nan_for_any_figure_that_rounding_decides():
    n = 110
    M = np.diag(np.repeat([1.0, 0.3], n // 2)) @ (
        1.5 * np.eye(n) - np.eye(n, k=-1) - np.eye(n, k=1) / 2
    )
    (row,) = ol.compare(ol.heavy_ball(ol.coupling(M), alpha=0.4, beta=0.93)).rows
    assert row["rate"] < 1 and np.isnan(row["settling_time"])
