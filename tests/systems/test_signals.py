"""Noise and outputs on nodes and edges, covariances, output filters and preconditioners."""

import pickle

import control as ct
import mpmath
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.linalg as sl
from kronecker import check, closed
from oracles import draws
from scipy import sparse

import optlti as ol

AVERAGE = ct.tf([0.1, 0], [1, -0.9], True)
KARATE = nx.karate_club_graph()


@pytest.fixture(scope="module")
def hb():
    return ol.heavy_ball(ol.network(KARATE, weight=None))


@pytest.mark.parametrize("engine", ["auto", "control", "modal"])
def test_reference_values_on_the_karate_club(hb, engine):
    cases = [
        (hb.with_noise(nodes=[11]), 7.001931456, 6.619735071),
        (hb.with_noise(nodes=[0]).with_output(nodes=[33]), 0.2363486429, 1.623548280),
        (hb.with_output("edges"), 600.6495519, None),
        (hb.with_noise("edges").with_output(nodes=[0, 33]), 307.8201727, None),
        (hb.with_noise(covariance=dict(KARATE.degree)), 626.4689285, None),
        (ol.heavy_ball(hb.problem, output="velocity"), 129.1356970, None),
        (hb.with_output_filter(AVERAGE), 17.82946264, None),
    ]
    for system, variance, gain in cases:
        assert ol.variance(system, engine=engine) == pytest.approx(variance, rel=1e-9)
        assert gain is None or ol.hinf_norm(system, engine=engine) == pytest.approx(gain, rel=1e-9)
        assert ol.variance(system, engine=engine).engine == engine.replace("auto", "control")


def random_method(rng, problem):
    options = {
        "noise": rng.choice(["iterate", "gradient"]),
        "output": rng.choice(["iterate", "query", "velocity", "objective"]),
    }
    alpha, kind = rng.uniform(0.1, 0.9) / problem.L, rng.integers(6)
    if kind == 0:
        return ol.gradient_descent(problem, **options)
    if kind == 1:
        return ol.nesterov(problem, **options).with_output_filter(AVERAGE)
    if kind == 2:  # lightly damped
        return ol.heavy_ball(problem, alpha=alpha, beta=0.99, **options)
    if kind == 3:
        return ol.heavy_ball(problem, alpha=alpha / 4, beta=0.2, **options).with_delay(2)
    if kind == 4:
        return ol.heavy_ball(problem, **options).with_noise_filter(AVERAGE)
    return ol.accelerated_flow(problem, gamma=0.1, **options)


def random_side(rng, n, incidence):
    """Return the arguments of `with_noise`, and the B that they stand for."""
    kind = rng.integers(5)
    if kind == 0 and incidence is not None:
        return ("edges",), {}, incidence
    if kind == 1:
        nodes = rng.permutation(n)[: rng.integers(1, 3)]
        return (), {"nodes": nodes}, np.eye(n)[:, nodes]
    if kind == 2:
        return (1.5,), {}, 1.5 * np.eye(n)
    B = rng.normal(size=(n, rng.integers(1, 2 * n))) * 10.0 ** rng.integers(-3, 4)
    return (sparse.coo_array(B) if kind == 3 else B,), {}, B


def random_problem(rng):
    """Return a problem, its matrix, its Hessian, its preconditioner and its incidence matrix."""
    kind, n = rng.integers(6), 6
    if kind < 3:
        graph = nx.connected_watts_strogatz_graph(n, 4, 0.5, seed=int(rng.integers(1000)))
        W = np.triu(nx.to_numpy_array(graph) * rng.uniform(0.2, 2, (n, n)))
        i, j = W.nonzero()
        E = (np.eye(n)[:, i] - np.eye(n)[:, j]) * np.sqrt(W[i, j])
        leaders, E = [None, [n - 1], {2: 0.7}][kind], E[: n - (kind == 1)]
        Q = E @ E.T + np.diag(0.7 * (np.arange(len(E)) == 2) * (kind == 2))
        return ol.network(W + W.T, leaders=leaders), Q, Q, None, E
    X = rng.normal(size=(n + 3, n))
    if kind == 3:
        return ol.quadratic(X.T @ X), X.T @ X, X.T @ X, None, None
    X = X * 10.0 ** rng.uniform(-1, 1, n)
    Q = X.T @ X
    P = np.diag(1 / Q.diagonal()) if kind == 4 else np.linalg.inv(Q + np.diag(Q.diagonal()))
    return ol.quadratic(Q, preconditioner="jacobi" if kind == 4 else P), P @ Q, Q, P, None


@pytest.mark.parametrize("seed", draws(60))
def test_any_noise_and_output_give_the_figures_of_the_dense_realization(seed):
    rng = np.random.default_rng(seed)
    problem, M, Q, P, incidence = random_problem(rng)
    system = random_method(rng, problem)
    dense = closed(system.plant, M, average=problem.is_network)
    if system.method.output == "objective":
        values, V = np.linalg.eigh(Q / 2)
        dense = dense.shaped(C=V * np.sqrt(values * (values > 1e-13)) @ V.T)
    if P is not None and system.method.noise == "gradient":
        dense = dense.shaped(B=P)
    given, named, B = random_side(rng, len(M), incidence)
    system = system.with_noise(*given, **named)
    given, named, C = random_side(rng, len(M), incidence)
    system = system.with_output(*(getattr(x, "T", x) for x in given), **named)
    check(system, dense.shaped(B, C.T), ["auto", "modal", "control"][seed % 3], rel=1e-7)


@pytest.mark.parametrize("problem", [ol.torus((2, 3, 4)), ol.torus(7)], ids=repr)
def test_a_torus_has_nodes_and_edges(problem):
    system, M = ol.nesterov(problem), problem.matrix()
    E = system.with_noise("edges").wiring.noise.matrix().toarray()
    np.testing.assert_allclose(E @ E.T, M, atol=1e-14)
    assert system.with_noise("edges").ninputs == E.shape[1]
    dense, one = closed(system.plant, M, average=True), np.eye(problem.n)[:, [3, 1]]
    check(system.with_noise(nodes=[3, 1]).with_output("edges"), dense.shaped(one, E.T))
    check(system.with_noise("edges").with_output("edges"), dense.shaped(E, E.T))
    check(system.with_noise(nodes=[3, 1]).with_output(nodes=3), dense.shaped(one, one.T[:1]))


def test_a_huge_torus_takes_edges_and_single_nodes():
    problem = ol.torus(10_000, dim=3)
    flow, n = ol.gradient_flow(problem), 10**12
    assert ol.variance(flow.with_output("edges")) == pytest.approx((n - 1) / 2, rel=1e-12)
    both = ol.variance(flow.with_noise("edges").with_output("edges"))
    assert both == pytest.approx(3 * n, rel=1e-12) and both.kind == "exact"
    one = ol.variance(flow.with_noise(nodes=[np.int64(n - 1)]).with_output("edges"))
    assert one == pytest.approx(0.5, rel=1e-11) and one.kind == "exact"
    # Watson's integral is the limit of an endless lattice, which is reached as 1/side.
    watson = ol.variance(flow.with_output(nodes=[5]))
    assert watson == pytest.approx(0.505462019717326 / 4, rel=2e-4)
    assert ol.hinf_norm(flow.with_noise("edges").with_output("edges")) == pytest.approx(1)
    with pytest.raises(ValueError, match="past the limit"):
        ol.variance(flow.with_noise(nodes=[0]).with_output(nodes=[1]))


@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("seed", draws(4))
def test_a_peak_gain_between_edges_is_proved_on_a_long_list(seed, power):
    rng = np.random.default_rng(seed)
    output, problem = "objective" if power == 3 else "iterate", ol.torus((70, 71))
    method = ol.momentum(problem, rng.uniform(0.01, 0.1), 0.9, 0.5 * rng.random(), output=output)
    system = method.with_noise_filter(ct.tf(1, [1, -1.6, 0.9], True))
    norm = ol.hinf_norm(system.with_noise("edges").with_output("edges"))
    z, lam = np.exp(1j * np.linspace(0, 1.2, 3000))[:, None], problem.spectrum.modes().values
    a, b, c = system.alpha, system.beta, system.gamma
    h = z / (z * z - (1 + b) * z + b + a * lam * ((1 + c) * z - c)) / (z * z - 1.6 * z + 0.9)
    swept = (abs(h) * lam * np.sqrt(lam / 2) ** (power - 2)).max()
    assert norm.kind == "exact" and swept * (1 - 1e-12) <= norm <= swept * (1 + 1e-4)


def test_a_sparse_network_needs_no_eigenvectors():
    graph = nx.random_regular_graph(3, 2100, 1)
    problem = ol.network(graph)
    system, B = ol.nesterov(problem), np.random.default_rng(0).normal(size=(2100, 3))
    found = [
        ol.variance_by_source(system),
        ol.variance_by_source(system.with_output("edges")),
        ol.variance_by_source(system.with_noise(B)),
        ol.variance(system.with_output(nodes=[problem.labels[7]])),
    ]
    assert "_vectors" not in vars(problem.spectrum)
    lam, V = np.linalg.eigh(problem.matrix())
    lam, V = lam[1:], V[:, 1:]
    a, b = (1 + system.beta) * (1 - system.alpha * lam), system.beta * (1 - system.alpha * lam)
    J = (1 + b) / (1 - b) / ((1 + b) ** 2 - a * a)
    expected = V**2 @ J, V**2 @ (J * lam), (B.T @ V) ** 2 @ J, V[7] ** 2 @ J
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9)


def test_pairs_of_modes_keep_their_digits_at_a_large_condition_number(many_digits):
    values, B, C = [1.0, 1.5, 3e11, 1e12], [1.0, -2, 3, 1], [2.0, 1, 1, -1]
    system = ol.heavy_ball(ol.spectrum(values)).with_noise(B).with_output(C)
    root = mpmath.sqrt(values[-1])
    alpha, beta = 4 / (root + 1) ** 2, ((root - 1) / (root + 1)) ** 2

    def cross(lam, mu):
        A, G = (mpmath.matrix([[0, 1], [-beta, 1 + beta - alpha * x]]) for x in (lam, mu))
        K = mpmath.matrix(
            [[A[i // 2, j // 2] * G[i % 2, j % 2] for j in range(4)] for i in range(4)]
        )
        return mpmath.lu_solve(mpmath.eye(4) - K, [0, 0, 0, 1])[3]

    weights = np.multiply(B, C)
    J = sum(weights[i] * weights[j] * cross(values[i], values[j]) for i, j in np.ndindex(4, 4))
    assert ol.variance(system) == pytest.approx(float(J), rel=1e-11)


def test_a_peak_gain_of_many_states_is_attained():
    problem = ol.network(nx.random_regular_graph(3, 520, 0))
    system = ol.heavy_ball(problem).with_noise(nodes=[0, 1])
    norm, (lam, V) = ol.hinf_norm(system), np.linalg.eigh(problem.matrix())
    z = np.exp(1j * np.r_[norm.frequency, np.linspace(0, np.pi, 2000)])[:, None]
    h = z / (z * z - (1 + system.beta - system.alpha * lam[1:]) * z + system.beta)
    rows = [problem.labels.index(node) for node in (0, 1)]
    gains = np.linalg.norm(h[..., None] * V[rows, 1:].T, 2, axis=(1, 2))
    assert norm == pytest.approx(gains[0], rel=1e-10) and norm >= gains.max() * (1 - 1e-10)
    assert ol.gain_response(system).gain.max() == pytest.approx(norm, rel=1e-10)


def test_labels_and_pandas_objects_name_the_nodes():
    graph = nx.florentine_families_graph()
    system, names = ol.nesterov(ol.network(graph)), list(graph)
    rng = np.random.default_rng(0)
    B, mixed = rng.normal(size=(15, 2)), rng.permutation(names).tolist()
    table, W = pd.DataFrame(B, names, ["wind", "tide"]), pd.DataFrame(B @ B.T, names, names)
    expected = ol.covariance(system.with_noise(B))
    for same in (
        system.with_noise(table.loc[mixed]),
        system.with_noise(pd.DataFrame(B)),
        system.with_noise(B.tolist()),
        system.with_noise(covariance=W.loc[mixed, mixed[::-1]]),
        system.with_noise(covariance=sparse.lil_array(B @ B.T)),
        pickle.loads(pickle.dumps(system.with_noise(table))),
        ol.nesterov(ol.spectrum([system.problem.m, system.problem.L] * 7 + [1]))
        .with_noise(B)
        .on(system.problem),
    ):
        np.testing.assert_allclose(ol.covariance(same), expected, atol=1e-12)
    assert system.with_noise(table).noise_labels == ["wind", "tide"]
    variances = pd.Series(B[:, 0] ** 2, names)
    by_node = ol.variance_by_source(system.with_noise(covariance=variances.loc[mixed]))
    np.testing.assert_allclose(by_node, ol.variance_by_source(system) * variances, rtol=1e-12)
    seen = ol.variance(system.with_output(B.T))
    assert ol.variance(system.with_output(table.loc[mixed].T)) == pytest.approx(seen, rel=1e-12)
    edge = system.with_output("edges").with_output(nodes=[("Salviati", "Medici")])
    same = system.with_output({"Medici": 1, "Salviati": -1})
    assert ol.variance(edge) == pytest.approx(ol.variance(same), rel=1e-12)
    one = system.with_noise(nodes="Medici")
    assert ol.variance(one) == pytest.approx(
        ol.variance(system[:, names.index("Medici")]), rel=1e-10
    )
    assert "at Medici" in repr(one) and "at Medici" in repr(ol.compare(one))


def test_the_terms_by_eigenvalue_add_up_or_are_refused(hb):
    torus = ol.heavy_ball(ol.torus(6, dim=2))
    for system in (hb.with_noise(nodes=[11]), hb.with_output("edges"), torus.with_noise(nodes=[2])):
        parts = ol.variance_by_eigenvalue(system)
        assert parts.variances @ parts.multiplicities == pytest.approx(
            ol.variance(system), rel=1e-10
        )
    with pytest.raises(ValueError, match="modes of this system mix"):
        ol.variance_by_eigenvalue(hb.with_noise(nodes=[0]).with_output(nodes=[1]))


def test_the_terms_of_MIMO_agents_with_noise_at_one_node():
    A, graph = np.array([[0, 1], [0, 0]]), nx.complement(nx.path_graph(6))
    agents = ol.multi_agent(ct.ss(A, np.eye(2), np.eye(2), 0), ol.network(graph), np.eye(2))
    values, vectors = np.linalg.eigh(nx.laplacian_matrix(graph).toarray())
    each = [sl.solve_continuous_lyapunov(A - lam * np.eye(2), -np.eye(2)) for lam in values[1:]]
    terms = np.trace(each, axis1=1, axis2=2) * vectors[0, 1:] ** 2
    assert ol.variance_by_eigenvalue(agents.with_noise(nodes=[0])).variances == pytest.approx(terms)


def test_the_velocity_adds_no_state():
    for method in (ol.gradient_descent, ol.heavy_ball, ol.accelerated_flow):
        step, plain = method(np.diag([1, 4]), output="velocity"), method(np.diag([1, 4]))
        change = ct.tf([1, -1], [1, 0], True) if step.dt else ct.tf([1, 0], 1)
        expected = sum(ct.norm(ct.tf(plain.mode(lam)) * change) ** 2 for lam in (1, 4))
        assert step.nstates == plain.nstates and ol.variance(step) == pytest.approx(expected)
    assert ol.variance(ol.gradient_flow([[1]], output="velocity")) == np.inf


def test_a_preconditioned_trajectory_is_in_the_users_coordinates():
    Q, x = np.array([[100.0, 3], [3, 0.1]]), np.array([1.0, -2])
    system = ol.heavy_ball(ol.quadratic(sparse.csc_array(Q), preconditioner=[0.01, 10]))
    A = system.realize().A
    np.testing.assert_allclose(
        A[2:, 2:],
        (1 + system.beta) * np.eye(2) - system.alpha * np.diag([0.01, 10]) @ Q,
        atol=1e-14,
    )
    powers = np.array([np.linalg.matrix_power(A, k)[:2] for k in range(200)])
    rest = powers @ np.vstack([np.eye(2)] * 2)
    for start, norms in (
        (x, np.linalg.norm(rest @ x, axis=1)),
        ((x, 2 * x), np.linalg.norm(powers @ np.r_[x, 2 * x], axis=1)),
        ("rest", np.linalg.norm(rest, 2, axis=(1, 2))),
        ("any", np.linalg.norm(powers, 2, axis=(1, 2))),
    ):
        peak = ol.hump(system, start=start)
        assert peak == pytest.approx(norms.max(), rel=1e-9) and peak.step == norms.argmax()
    envelope = ol.envelope(system, 0.95)
    assert sl.eigh(A.T @ envelope.P @ A, envelope.P)[0].max() <= 0.95**2 * (1 + 1e-9)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: s.with_noise(np.ones((5, 2))), "B has 5 rows .* needs 34"),
        (lambda s: s.with_output(np.ones((34, 2))), "C has 2 columns .* needs 34"),
        (lambda s: s.with_noise(nodes=[34]), "unknown label 34"),
        (lambda s: s.with_output(nodes=["x"]), "unknown label 'x'"),
        (lambda s: s.with_noise(nodes=[1, 1]), "more than once"),
        (lambda s: s.with_noise(nodes=[]), "empty"),
        (lambda s: s.with_noise(nodes=np.arange(34) < 3), "mask"),
        (lambda s: s.with_output(1e100), "other units"),
        (lambda s: s.with_noise("edge"), "Did you mean 'edges'"),
        (lambda s: s.with_noise(nodes=[1]).with_noise("edges"), "chosen or mixed"),
        (lambda s: s.with_noise(covariance=-np.ones(34)), "negative variance"),
        (lambda s: s.with_noise(covariance=np.ones((34, 34)) - np.eye(34) / 9), "indefinite"),
        (lambda s: s.with_noise(covariance=np.triu(np.ones((34, 34)))), "not symmetric"),
        (lambda s: s.with_noise(np.full(34, np.nan)), "NaN"),
        (lambda s: s.with_noise("edges").on(ol.spectrum([1, 2])), "no edges"),
        (lambda s: s.with_noise(nodes=[0]).on(ol.interval(1, 2)), "interval has no"),
        (lambda s: s.with_noise(nodes=[0]).realize("modal"), "own noise and output"),
        (lambda s: ol.certify(s.with_output("edges")), "does not cover"),
        (lambda s: ol.quadratic(np.eye(2), preconditioner=[1, -1]), "not positive definite"),
        (lambda s: ol.quadratic(np.eye(2), preconditioner=[[1, 2], [2, 1]]), "not positive def"),
        (lambda s: ol.quadratic(np.eye(2), preconditioner=[1, 1, 1]), "Q has 2 rows"),
        (lambda s: ol.quadratic(np.eye(2), preconditioner="Jacobi"), "Did you mean"),
    ],
)
def test_bad_signals_are_named(hb, call, words):
    with pytest.raises(ValueError, match=words):
        call(hb)


def test_a_tuple_that_is_a_label_is_one_node():
    graph = nx.grid_2d_graph(3, 3)
    flow = ol.gradient_flow(ol.network(graph))
    assert flow.with_noise(nodes=(0, 0)).noise_labels == [(0, 0)]
    assert flow.with_output(nodes=((0, 0), (0, 1))).noutputs == 2
    assert ol.network(graph, leaders=(1, 1)).n == 8


def test_noise_on_the_average_alone_has_no_effect(hb):
    assert ol.variance(hb.with_noise(np.ones(34))) == ol.hinf_norm(hb.with_noise(np.ones(34))) == 0
    apart = ol.gradient_flow(np.diag([1, 2])).with_noise(nodes=0).with_output(nodes=1)
    assert ol.variance(apart) == ol.hinf_norm(apart) == 0


@pytest.mark.parametrize("key", [np.s_[:, 2], np.s_[1, 3], np.s_[[3, 0], 1:], ("z[2]", "w[0]")])
@pytest.mark.parametrize("directed", [False, True])
def test_an_indexed_system_has_the_figures_of_its_matrices(key, directed):
    links = nx.compose(nx.cycle_graph(5, nx.DiGraph), nx.DiGraph([(0, 2)]))
    net = ol.network(links, directed=True) if directed else ol.network(links.to_undirected())
    part = ol.momentum(net, 0.2, 0.1).with_noise(covariance=[1, 2, 3, 4, 5])[key]
    plain = ct.ss(part.A, part.B, part.C, part.D, True)
    for figure in (
        ol.variance,
        ol.hinf_norm,
        ol.covariance,
        ol.variance_by_source,
        lambda one: ol.impulse_response(one, 20, channels=[(0, 0)]).outputs,
        lambda one: ol.variance_response(one, 20).outputs,
    ):
        assert np.asarray(figure(part)) == pytest.approx(np.asarray(figure(plain)), 1e-9, 1e-14)
    assert ol.gain_response(part).name == part.name
    part.B *= 2
    assert ol.variance(part) == pytest.approx(4 * ol.variance(plain))


def test_an_index_of_minus_one_is_the_last_signal_or_is_refused():
    system = ol.gradient_descent(np.diag([1.0, 2, 4]), alpha=0.1)
    assert ol.variance(system[-1, [-1]]) == pytest.approx(1 / (1 - 0.6**2))
    for empty in system[3, 0], system.realize()[-1, 0]:
        with pytest.raises(ValueError, match="selects none"):
            ol.variance(empty)


def test_an_indexed_system_keeps_the_digits_of_its_modes():
    system = ol.heavy_ball(np.diag([1, 1e12]))
    assert ol.variance(system[0, 0]) == pytest.approx(ol.variance(system) / 2, 1e-11)


def test_the_variance_curve_of_noise_that_no_output_sees():
    rng, links = np.random.default_rng(0), nx.empty_graph(40, nx.DiGraph)
    for i in range(1, 40):
        links.add_edge(i, int(rng.integers(i)), weight=0.3)
        if rng.random() < 0.5 and (j := int(rng.integers(40))) != i:
            links.add_edge(i, j, weight=0.3)
    leaf = max(i for i in links if not links.in_degree(i))
    system = ol.momentum(ol.network(links, directed=True), 0.1, 0.5).with_noise(nodes=[leaf])
    assert not ol.variance_response(system.with_output(np.eye(40)[1] - np.eye(40)[2])).outputs.any()


@pytest.mark.parametrize("key", [np.s_[:, 1], np.s_[3, 0], np.s_[1::2, 2:], np.s_[[0, 3], [2, 1]]])
@pytest.mark.parametrize("kind", ["craft", "batch"])
def test_indexed_mimo_agents_and_minibatches(key, kind):
    rng = np.random.default_rng(0)
    if kind == "craft":
        craft = ct.ss(-np.eye(3) + rng.normal(size=(3, 3)) / 4, np.eye(3, 2), np.eye(2, 3), 0)
        system = ol.multi_agent(craft, ol.network(nx.path_graph(3)), [[1, 0.5], [0, 2]])
    else:
        data = ol.least_squares(rng.normal(size=(20, 4)), rng.normal(size=20))
        system = ol.sgd(data, 0.05, 0.5).with_minibatch(3)
    part = system[key]
    plain = ct.ss(part.A, part.B, part.C, part.D, part.dt)
    for figure in (
        ol.hinf_norm,
        ol.covariance,
        ol.variance_by_source,
        lambda one: ol.variance_response(one, np.arange(9)).outputs,
    ):
        assert np.asarray(figure(part)) == pytest.approx(np.asarray(figure(plain)), 1e-9, 1e-14)
