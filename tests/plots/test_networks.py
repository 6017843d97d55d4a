"""Stability regions, and the variance on the graph."""

import control as ct
import kronecker
import networkx as nx
import numpy as np
import pytest
from oracles import draws
from scipy.linalg import block_diag

import optlti as ol

s = ct.tf("s")
RING = ol.network(nx.cycle_graph(10, nx.DiGraph), directed=True)


def outline(plot, index=0):
    return np.vstack(plot.lines[index, 0][1].allsegs[0]) @ [1, 1j]


@pytest.mark.parametrize("kappa", [4, 1e4, 1e10])
def test_heavy_ball_has_its_ellipse_beside_the_disc_of_descent(kappa):
    systems = [method(ol.interval(1, kappa)) for method in (ol.gradient_descent, ol.heavy_ball)]
    plot = ol.stability_region_plot(systems, label=["a", "$b"])
    for index, system in enumerate(systems):
        edge, beta = outline(plot, index) * system.alpha, system.parameters.get("beta", 0)
        radii = np.hypot(edge.real / (1 + beta) - 1, edge.imag / (1 - beta))
        np.testing.assert_allclose(radii, 1, atol=5e-3)
        assert np.ptp(edge.real) == pytest.approx(2 + 2 * beta, rel=0.01)
    assert [text.get_text() for text in plot.legend.texts] == ["a", r"\$b", "$[m, L]$"]


def test_the_eigenvalues_outside_the_ellipse_are_crossed():
    *_, dots, crosses = ol.stability_region_plot(ol.heavy_ball(RING, alpha=0.5, beta=0.3)).lines[
        0, 0
    ]
    x, y = dots.get_xydata().T
    outside = np.hypot(x / 2.6 - 1, y / 1.4) > 1
    assert len(x) == 9 and outside.sum() == 4
    np.testing.assert_array_equal(crosses.get_xydata(), dots.get_xydata()[outside])


@pytest.mark.parametrize("seed", draws(6))
def test_the_shading_of_a_mimo_agent(seed):
    rng = np.random.default_rng(seed)
    A, B, C = rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), rng.normal(size=(2, 3))
    A = A / abs(np.linalg.eigvals(A)).max() * 0.9 - np.eye(3) * (seed % 2)
    agent = ct.ss(A, B, C, rng.normal(size=(2, 2)) * (seed % 3 == 0), 0 if seed % 2 else True)
    plot = ol.stability_region_plot(ol.multi_agent(agent, ol.torus(10**6, 2) if seed % 3 else RING))
    ax, edge, (shade,) = plot.axes[0, 0], outline(plot), plot.lines[0, 0][0].get_paths()
    plant, width = kronecker.agents(agent, ct.ss([], [], [], np.eye(2)))
    near = edge[rng.integers(len(edge), size=60)] * rng.uniform(0.7, 1.3, 60)
    for lam in near:
        inside = ax.viewLim.contains(lam.real, lam.imag)
        if inside and abs(edge - lam).min() > 0.004 * ax.viewLim.width:
            M = np.array([[lam.real, lam.imag], [-lam.imag, lam.real]])
            rings = [type(shade)(ring) for ring in shade.to_polygons()]
            shaded = sum(ring.contains_point((lam.real, lam.imag)) for ring in rings) % 2
            assert shaded == (kronecker.closed(plant, M, width).growth() < 0)


def test_a_region_that_is_empty_says_so():
    plot = ol.stability_region_plot([ol.multi_agent(1 / s**2, RING), 1 / (s + 1) ** 3])
    assert plot.legend.texts[0].get_text() == "agents (none in view)"
    assert outline(plot, 1).real.max() == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("seed", draws(8))
def test_the_region_of_a_long_loop(seed):
    """Lightly damped and non-normal, with a feedthrough for some seeds."""
    rng, n, q = np.random.default_rng(seed), 130 if seed == 0 else 20, 1 + seed % 3
    poles = rng.uniform(0.1, 3, n // 2) * (1j - 10 ** rng.uniform(-3, 0, n // 2))
    poles = np.exp(poles) if seed % 2 else poles
    V = np.eye(n) + rng.normal(size=(n, n)) / np.sqrt(2 * n)
    A = V @ block_diag(*[[[p.real, p.imag], [-p.imag, p.real]] for p in poles]) @ np.linalg.inv(V)
    B, C, D = rng.normal(size=(n, q)), rng.normal(size=(q, n)), rng.normal(size=(q, q))
    D *= seed % 4 > 1
    plot = ol.stability_region_plot(ct.ss(A, B, C, D, bool(seed % 2)))

    def is_stable(lam):
        found = np.linalg.eigvals(A - lam * B @ np.linalg.solve(np.eye(q) + lam * D, C))
        return abs(found).max() < 1 if seed % 2 else found.real.max() < 0

    edge = outline(plot)
    for lam in edge[rng.integers(len(edge), size=80 // n + 1)]:
        ring = lam + 0.02 * abs(edge).max() * np.exp(2j * np.pi * np.arange(12) / 12)
        assert {is_stable(x) for x in ring} == {True, False}
    assert ("unstable" in [x.get_text() for x in plot.legend.texts]) != is_stable(1)


def test_the_region_of_a_long_delay():
    """Descent with a delay d is stable up to αλ = 2·sin(π/(4d + 2))."""
    system = ol.gradient_descent(ol.interval(1, 10), alpha=0.01).with_delay(40)
    reach = outline(ol.stability_region_plot(system)).real.max()
    assert reach == pytest.approx(200 * np.sin(np.pi / 162), rel=0.01)


def test_a_plain_loop_past_the_limit_is_refused_as_one():
    with pytest.raises(ValueError, match="order of a plain loop is 201"):
        ol.stability_region_plot(ct.ss(-np.eye(201), np.ones((201, 13)), np.ones((13, 201)), 0))


def colours(plot, row=0):
    """Return the figure at each place, from the markers of the nodes."""
    return {
        tuple(place): value
        for marks in plot.lines[row, 0]
        for place, value in zip(marks.get_offsets(), marks.get_array().filled(np.nan), strict=True)
    }


def test_nodes_are_coloured_by_label():
    graph = nx.DiGraph(["ab", "bc", "cd", "db", "ca", "de"])
    pos = {node: (k, k * k) for k, node in enumerate("edcba")}
    net = ol.network(graph, directed=True, leaders=["e"])
    vehicle = ct.ss([[0, 1], [0, 0]], [[0], [1]], np.eye(2), 0)
    system = ol.multi_agent(vehicle, net, [1, 3]).with_noise(covariance={"d": 4, "b": 1})
    plant, width = kronecker.agents(vehicle, ct.ss([], [], [], [[1, 3]]))
    dense = kronecker.closed(plant, net.matrix(), width).shaped(np.diag([0, 1, 0, 2]))
    caused = np.where([0, 1, 0, 1], dense.by_source(), np.nan)
    suffered = np.diag(dense.covariance()).reshape(4, 2).sum(axis=1)
    for by, expected in (("source", caused), ("variance", suffered)):
        found = colours(ol.network_plot(system, by, pos=pos))
        np.testing.assert_allclose([found[pos[node]] for node in "abcde"], [*expected, np.nan])


def test_edges_are_coloured_by_their_resistance():
    graph = nx.lollipop_graph(4, 2)
    system = ol.gradient_flow(ol.network(graph))
    plot = ol.network_plot(system.with_output("edges"), "variance")
    expected = [nx.resistance_distance(graph, *edge) / 2 for edge in graph.edges]
    np.testing.assert_allclose(plot.lines[1, 0][0].get_array(), expected)
    one = ol.network_plot(system.with_noise("edges").with_noise(nodes=[(5, 4)]))
    assert one.lines[1, 0][0].get_array().filled(0) == pytest.approx([0] * 7 + [0.5])


def test_tori_couplings_and_bare_problems_are_drawn():
    platoon = ol.coupling(np.eye(5) - np.eye(5, k=-1))
    for problem in (ol.torus((4, 6)), ol.torus(3, dim=3), platoon, ol.spectrum([1, 2])):
        system = ol.gradient_flow(problem)
        plot = ol.network_plot(system)
        plot.figure.canvas.draw()
        assert sum(colours(plot).values()) == pytest.approx(ol.variance(system))
    ol.network_plot(RING).figure.canvas.draw()
    with pytest.raises(ValueError, match="belong to no node"):
        ol.network_plot(ol.gradient_flow(RING).with_noise(np.ones((10, 2))))
    with pytest.raises(ValueError, match="by='own' is not known"):
        ol.network_plot(ol.gradient_flow(RING), "own")


@pytest.mark.parametrize(
    ("M", "words"),
    [
        (np.diag([0, -0.5, 0.7]), "eigenvalue"),
        (np.zeros((2, 2)), "eigenvalue"),
        (RING.matrix(), "modulus"),
    ],
)
def test_every_plot_takes_eigenvalues_that_are_not_positive(M, words):
    system = ol.multi_agent(1 / (s + 1), ol.coupling(M))
    for draw in (ol.gain_plot, ol.impulse_plot, ol.hump_plot, ol.pole_plot):
        (plot := draw(system)).figure.canvas.draw()
    assert words in plot.axes[0, 0].child_axes[0].get_ylabel()
    plot = ol.variance_plot(system)
    x, y = plot.lines[0, 0][0].get_data()
    assert words in plot.axes[0, 0].get_xlabel() and (np.diff(x) >= 0).all()
    if words == "eigenvalue":
        np.testing.assert_allclose(y, 0.5 / (1 + x))
