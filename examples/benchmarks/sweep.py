"""Time every public function on three sizes of each kind of system, with one BLAS thread and all.

    python examples/benchmarks/sweep.py "hump.*directed.*large" --limit 60

The pattern is sought in "job, kind, size". Each time is that of a first call, on a system that is
already built, in a process of its own. The unit is one `numpy.linalg.eig`, on one thread, of a
dense matrix with a row for each state if the modes mix, and else for each node.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import signal
import time
import warnings
from functools import cache

import control as ct
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import optlti as ol
from optlti import theory

#: The nodes of a problem. A plain model has a fifth as many states.
SIZES = {"small": 30, "middling": 200, "large": 1000}

s = ct.tf("s")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def graph(n):
    return nx.connected_watts_strogatz_graph(n, 6, 0.1, seed=n)


def digraph(n):
    links = nx.compose(nx.cycle_graph(n, nx.DiGraph), nx.gnm_random_graph(n, 3 * n, n, True))
    return ol.network(links, directed=True)


def regression(n, **options):
    return ol.least_squares(normal(3 * n, n) * np.geomspace(1, 5, n), normal(3 * n), **options)


def shaped(n):
    return ol.heavy_ball(ol.network(graph(n))).with_noise(covariance=dict(graph(n).degree))


def chain(n, spread=0.0):
    gains = sparse.diags_array(1 + spread * np.tanh(normal(n)))
    return ol.coupling(gains @ (sparse.eye_array(n) - sparse.eye_array(n, k=-1)))


def platoon(n, spread=0.0, controller=1 + s / 2):
    return ol.multi_agent(1 / (s**2 + s), chain(n, spread), controller)


def tree(n):
    links = nx.DiGraph([(node, (node - 1) // 2) for node in range(1, n)])
    return ol.multi_agent(1 / s**2, ol.network(links, directed=True), 1 + 2 * s)


def two_way(n):
    return ol.coupling(sparse.diags_array([-1.3, 2, -0.7], offsets=[-1, 0, 1], shape=(n, n)))


def hierarchy(n):
    """A directed graph with cycles, whose many alike followers leave it without eigenvectors."""
    links = nx.gnm_random_graph(n, 2 * n, n, directed=True)
    links.add_edges_from((node, node // 3) for node in range(1, n))
    return ol.network(links, directed=True, leaders=[0])


def flock(n):
    """Agents in a square, which each follow their seven nearest neighbours."""
    places = np.random.default_rng(1).random((n, 2))
    nearest = KDTree(places).query(places, 8)[1].tolist()
    links = nx.DiGraph([(i, j) for i, *others in nearest for j in others])
    net = ol.network(links, directed=True, leaders=list(range(0, n, 40)))
    return ol.multi_agent(1 / s**2, net, 1 + 3 * s)


def pursuit(n):
    """A directed ring with a leader. The largest singular values of its gain crowd."""
    links = nx.cycle_graph(n, nx.DiGraph)
    links.add_edge(0, n)
    return ol.gradient_flow(ol.network(links, directed=True, leaders=[n]))


def circulant(n):
    """A directed network whose modes are complex, and stay apart."""
    links = nx.DiGraph([(i, (i + j) % n) for i in range(n) for j in (1, 7, n // 9)])
    return ol.network(links, directed=True)


def planar(n):
    """Craft in the plane, which each have two inputs and two outputs."""
    A = [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, -1, 0.3], [0, 0, -0.3, -1]]
    craft = ct.ss(A, np.eye(4, 2, -2), np.eye(2, 4) + np.eye(2, 4, 2) / 2, 0)
    return ol.multi_agent(craft, ol.network(graph(n)))


def swing(n):
    """Lightly damped generators of unequal inertias, some of which are tied to the ground."""
    stiffness = nx.laplacian_matrix(graph(n)) + sparse.diags_array(1.0 * (normal(n) > 0.5))
    M = sparse.diags_array(np.exp(normal(1, n)[0] / 2)) @ stiffness
    return ol.multi_agent(1 / (s**2 + s / 50), ol.coupling(M))


def vehicles(net, dt):
    """A lag, a delay and a lead law, whose five poles crowd if they are sampled finely."""
    parts = ct.tf(*ct.pade(0.02, 1)) / s**2 / (s / 30 + 1), (0.01 + s / 2) / (s / 100 + 1)
    plant, law = (ct.ss(part).sample(dt, "tustin" if k else "zoh") for k, part in enumerate(parts))
    return ol.multi_agent(plant, net, law)


def structure(n):
    """Masses and springs in a row, whose damping ratios are about 0.001."""
    n //= 10
    springs, masses = np.exp(normal(n + 1) / 3), np.exp(normal(n, 1) / 3)
    stretch = np.diff(np.eye(n), axis=0, prepend=0, append=0)
    K = (stretch.T * springs) @ stretch / masses
    A = np.block([[0 * K, np.eye(n)], [-K, -K / 1e3 - np.eye(n) / 1e4]])
    return ct.ss(A, normal(2 * n, 2), normal(2, 2 * n), 0)


def plain(n):
    n //= 5
    A = normal(n, n) / np.sqrt(n)
    return ct.ss(A - (np.linalg.eigvals(A).real.max() + 0.05) * np.eye(n), *normal(2, n, 3)[:1],
                 normal(2, n), 0)  # fmt: skip


#: How to build each kind, and the rows of its unit for each node.
KINDS = {
    "isotropic": (lambda n: ol.nesterov(ol.network(graph(n))), 1),
    "flow": (lambda n: ol.gradient_flow(ol.network(graph(n))), 1),
    "shaped noise": (shaped, 2),
    "shaped both": (lambda n: shaped(n).with_output(normal(n // 2, n)), 2),
    "preconditioned": (lambda n: ol.heavy_ball(regression(n, preconditioner="jacobi")), 2),
    "batch": (lambda n: ol.sgd(regression(n), 0.01 / n, 0.5).with_minibatch(16), 2),
    "agents": (lambda n: ol.multi_agent(1 / s**2, ol.network(graph(n)), 1 + 2 * s), 1),
    "leaders": (lambda n: ol.gradient_descent(ol.network(graph(n), leaders=[0, 7])), 1),
    "directed": (lambda n: ol.multi_agent(1 / (s**2 + 3 * s), digraph(n), 1 + s), 2),
    "chain": (platoon, 2),
    "uneven chain": (lambda n: platoon(n, 0.3, 1 + s / 3), 2),
    "tustin chain": (
        lambda n: ol.multi_agent(((1 + s / 2) / (s**2 + s)).sample(0.05, "tustin"), chain(n)),
        2,
    ),
    "tree": (tree, 2),
    "two-way chain": (lambda n: ol.multi_agent(1 / (s**2 + 3 * s), two_way(n), 1 + s), 2),
    "hierarchy": (lambda n: ol.momentum(hierarchy(n), 0.05, 0.3), 2),
    "flock": (flock, 2),
    "pursuit": (pursuit, 1),
    "circulant": (lambda n: ol.momentum(circulant(n), 0.02, 0.1).with_delay(1), 1),
    "planar": (planar, 1),
    "swing": (swing, 2),
    "sampled": (lambda n: vehicles(ol.network(graph(n)), 1e-4), 1),
    "sampled circulant": (lambda n: vehicles(circulant(n), 1e-4), 1),
    "structure": (structure, 0.2),
    "plain loop": (lambda n: plain(n)[0, 0], 0.2),
    "plain": (plain, 0.2),
    "plain sampled": (lambda n: plain(n).sample(0.2), 0.2),
}

#: The functions that take a system and nothing else.
OF_A_SYSTEM = (
    "rate poles pole_map variance h2_norm hinf_norm hump settling_time margins covariance compare "
    "variance_by_source variance_by_eigenvalue impulse_response variance_response gain_response "
    "nyquist_response string_gain edge_sensitivity best_weights certify envelope pole_plot "
    "gain_plot hump_plot impulse_plot variance_plot nyquist_plot root_locus_plot network_plot "
    "stability_region_plot"
)


def size(system):
    return system.problem.n if isinstance(system, ol.System) else system.nstates


def times(system):
    return np.linspace(0, 50, 500) if system.isctime(strict=True) else np.arange(500)


ANALYSES = {name: getattr(ol, name) for name in OF_A_SYSTEM.split()} | {
    "hump from rest": lambda system: ol.hump(system, start="rest"),
    "hump from a start": lambda system: ol.hump(system, start=normal(size(system))),
    "settling_time to 1e-8": lambda system: ol.settling_time(system, 1e-8),
    "covariance at a step": lambda system: ol.covariance(system, step=100),
    "covariance diagonal": lambda system: ol.covariance(system, diagonal=True),
    "impulse_response of channels": lambda system: ol.impulse_response(
        system, channels=[(0, 0), (system.noutputs - 1, 0)]
    ),
    "impulse_response at given times": lambda system: ol.impulse_response(system, times(system)),
    "variance_response at given times": lambda system: ol.variance_response(system, times(system)),
    "variance of one input": lambda system: ol.variance(system[:, 0]),
    "hinf_norm of one input": lambda system: ol.hinf_norm(system[:, 0]),
    "impulse_response of one input": lambda system: ol.impulse_response(system[:, 0]),
    "gain_response of one output": lambda system: ol.gain_response(system[0, :]),
    "simulate": lambda system: ol.simulate(system, 200, trials=10),
    "best_weights for the rate": lambda system: ol.best_weights(system, "rate"),
    "best_edges": lambda system: ol.best_edges(system, 3),
    "best_leaders": lambda system: ol.best_leaders(system, 3),
    "plot of an envelope": lambda system: ol.envelope(system).plot(),
    "plot of a run": lambda system: ol.simulate(system, 200, trials=10).plot(),
    "plot of a sensitivity": lambda system: ol.edge_sensitivity(system).plot(),
    "plot of a breakdown": lambda system: ol.variance_by_eigenvalue(system).plot(),
    "printed certificate": lambda system: str(ol.certify(system)),
}

#: The methods that take a problem and nothing else.
METHODS = (
    "gradient_descent heavy_ball nesterov triple_momentum gradient_flow accelerated_flow sgd "
    "robust_accelerated robust_heavy_ball robust_momentum scheduled_nesterov"
)


def on_a_network(job):
    return lambda n: ol.network(graph(n)), job


def of_a_size(job):
    return int, job


def equation(n):
    return ol.difference_equation(roots=np.linspace(0.1, 0.9, 2 + n // 50))


def mesh(n):
    """A sparse Hessian of 50n rows: a plate with a few springs to the ground."""
    plate = nx.laplacian_matrix(nx.grid_2d_graph(n // 4, 200))
    return plate + sparse.diags_array(1.0 * (normal(plate.shape[0]) > 3))


def vehicle(net, p, d):
    return ol.multi_agent(1 / (s**2 + s), net, p + d * s)


def ringing(n):
    agents = ol.multi_agent(1 / s**2, ol.network(nx.path_graph(n)), 1 + 2 * s)
    return agents.with_noise(normal(n, 5)).with_output(normal(5, n))


def sparse_data(n):
    return sparse.random_array((50 * n, 20 * n), density=0.25 / n, rng=n), normal(50 * n)


#: The other jobs: what to prepare from a size, and what to time on that.
OTHERS = {name: on_a_network(getattr(ol, name)) for name in METHODS.split()} | {
    "network": (graph, ol.network),
    "coupling": (lambda n: normal(n, n) + n * np.eye(n), ol.coupling),
    "quadratic": (lambda n: np.cov(normal(n, 2 * n)), ol.quadratic),
    "least_squares": of_a_size(regression),
    "least_squares of sparse data": (sparse_data, lambda data: ol.least_squares(*data, 0.1)),
    "impulse_response of a sparse matrix": (
        lambda n: ol.heavy_ball(mesh(n)),
        ol.impulse_response,
    ),
    "stability_region_plot with a delay": (
        lambda n: ol.gradient_descent(ol.interval(1, 10), alpha=1e-4).with_delay(n // 10),
        ol.stability_region_plot,
    ),
    "spectrum": of_a_size(lambda n: ol.spectrum(1 + normal(n) ** 2)),
    "interval": of_a_size(lambda n: ol.interval(1, n)),
    "torus": of_a_size(lambda n: ol.torus(n, 2)),
    "momentum": on_a_network(lambda net: ol.momentum(net, 0.05, 0.5, 0.2)),
    "quasi_hyperbolic": on_a_network(lambda net: ol.quasi_hyperbolic(net, lr=0.05)),
    "multistep": on_a_network(lambda net: ol.multistep(net, [1.5, -0.4, -0.1], 0.01)),
    "from_loop": on_a_network(lambda net: ol.from_loop(ct.tf(0.05, [1, -1], True), net)),
    "from_plant": (
        lambda n: ol.nesterov(ol.network(graph(n))),
        lambda system: ol.from_plant(system.plant, system.problem),
    ),
    "multi_agent": on_a_network(lambda net: ol.multi_agent(1 / s**2, net, 1 + s)),
    "assemble": (lambda n: [ct.ss(-1 - k, 1, 1, 0) for k in range(n // 5)], ol.assemble),
    "scheduled": on_a_network(
        lambda net: ol.simulate(ol.scheduled(net, lambda k: 0.1 / (1 + k)), 200)
    ),
    "conjugate_gradient": on_a_network(
        lambda net: ol.conjugate_gradient(net, 200, start=normal(net.n))
    ),
    "tune": on_a_network(lambda net: ol.tune(ol.heavy_ball, net, rate=0.95)),
    "tradeoff": on_a_network(lambda net: ol.tradeoff(ol.heavy_ball, net).plot()),
    "best_edges on a lightly damped path": (ringing, lambda system: ol.best_edges(system, 3)),
    "best_leaders on a lightly damped path": (ringing, lambda system: ol.best_leaders(system, 3)),
    "best_weights with noise at one node": (
        lambda n: ol.gradient_descent(ol.network(nx.barabasi_albert_graph(n, 2, n))).with_noise(
            nodes=[3]
        ),
        ol.best_weights,
    ),
    "tune of a platoon for its hump": (
        lambda n: chain(n, 0.3),
        lambda net: ol.tune(vehicle, net, "hump", rate=0.9, bounds={"p": (0.1, 5), "d": (0.1, 5)}),
    ),
    "parameter_map": on_a_network(lambda net: ol.parameter_map(ol.heavy_ball, net).plot()),
    "difference_equation": of_a_size(equation),
    "consensus": on_a_network(theory.consensus),
    "commuting_rate": (equation, theory.commuting_rate),
    "unavoidable_peak": (equation, theory.unavoidable_peak),
    "binomial_bound": of_a_size(lambda n: theory.binomial_bound(2 + n // 50, 0.9, n)),
    "binomial_peak": of_a_size(lambda n: theory.binomial_peak(2 + n // 50)),
    "coherence_scaling": of_a_size(lambda n: theory.coherence_scaling(2, [n // 4, n // 2, n])),
    "torus_scaling": of_a_size(lambda n: theory.torus_scaling(2, [n // 4, n // 2, n])),
    "extremal_spectra": of_a_size(lambda n: theory.extremal_spectra("nesterov", n, n)),
    "variance_bounds": of_a_size(lambda n: theory.variance_bounds("nesterov", n, n, sharp=True)),
    "mode_variance": of_a_size(lambda n: theory.mode_variance("nesterov", range(1, n), m=1, L=n)),
    "mode_covariance": of_a_size(lambda n: theory.mode_covariance("nesterov", 2, m=1, L=n)),
    "table_one": of_a_size(lambda n: theory.table_one("nesterov", 1, n)),
    "predicted_order": of_a_size(lambda n: theory.predicted_order("nesterov", 3)),
    "peak_bounds": of_a_size(lambda n: theory.peak_bounds(1 - 1 / n)),
    "worst_transient": of_a_size(lambda n: theory.worst_transient(1 - 1 / n, n)),
    "heavy_ball_peak": of_a_size(theory.heavy_ball_peak),
    "heavy_ball_ratio": of_a_size(theory.heavy_ball_ratio),
    "nesterov_peak_bounds": of_a_size(theory.nesterov_peak_bounds),
}


def shaped_family(n):
    degrees, C = dict(graph(n).degree), normal(n // 2, n)
    return ol.network(graph(n)), lambda one: one.with_noise(covariance=degrees).with_output(C)


#: The problems on which the modes of heavy ball mix, each with any transform.
FAMILIES = {
    "shaped both": shaped_family,
    "preconditioned": lambda n: (regression(n, preconditioner="jacobi"), None),
    "directed": lambda n: (digraph(n), None),
    "uneven chain": lambda n: (chain(n, 0.3), None),
    "flock": lambda n: (flock(n).problem, None),
}

SEARCHES = {
    "tune": lambda problem, change: ol.tune(ol.heavy_ball, problem, transform=change),
    "tune for hinf": lambda problem, change: ol.tune(
        ol.heavy_ball, problem, "hinf", transform=change
    ),
    "tradeoff": lambda problem, change: ol.tradeoff(
        ol.heavy_ball, problem, transform=change
    ).plot(),
    "parameter_map": lambda problem, change: ol.parameter_map(
        ol.heavy_ball, problem, transform=change
    ).plot(),
}


def cases():
    """Yield each job's name and kind, what it prepares, what it times, and the rows of its unit."""
    for kind, (build, rows) in KINDS.items():
        yield "building", kind, int, build, rows
        for name, job in ANALYSES.items():
            yield name, kind, build, job, rows
    for (kind, prepare), (name, job) in itertools.product(FAMILIES.items(), SEARCHES.items()):
        yield name, kind, prepare, lambda given, job=job: job(*given), 2
    for name, (prepare, job) in OTHERS.items():
        yield name, "other", prepare, job, 1


def finished(job, given):
    if isinstance(job(given), ct.ControlPlot):
        plt.gcf().canvas.draw()


def probe(job, given, threads, limit, clock):
    """Return the seconds that a job takes in a fork, or a word for why there are none."""

    def child():
        warnings.simplefilter("ignore")
        signal.setitimer(signal.ITIMER_PROF if clock is time.process_time else 0, limit)
        with threadpool_limits(threads):
            start = clock()
            try:
                finished(job, given)
            except np.linalg.LinAlgError:
                answers.put("failed")
            except (ValueError, TypeError, OverflowError):
                answers.put("refused")
            else:
                answers.put(clock() - start)

    context = multiprocessing.get_context("fork")
    answers, process = context.SimpleQueue(), context.Process(target=child)
    process.start()
    process.join()
    if answers.empty():
        timed_out = -process.exitcode in (signal.SIGALRM, signal.SIGPROF)
        return f"over {limit:g} s" if timed_out else "failed"
    return answers.get()


@cache
def unit(rows, clock):
    matrix, start = normal(rows, rows), clock()
    np.linalg.eig(matrix)
    return clock() - start


def run(pattern="", limit=30.0, cpu=False):
    plt.switch_backend("agg")
    finished(ol.gain_plot, ol.heavy_ball(ol.interval(1, 2)))  # loads the fonts
    plt.close()
    clock, counts = (time.process_time, [1]) if cpu else (time.perf_counter, [1, os.cpu_count()])
    print("\n| job |", *(f"threads: {count} | in units |" for count in counts))
    print("|" + " --- |" * (1 + 2 * len(counts)))
    prepared = cache(lambda prepare, n: prepare(n))
    for (size, n), (name, kind, prepare, job, rows) in itertools.product(SIZES.items(), cases()):
        if re.search(pattern, title := f"{name}, {kind}, {size}"):
            with threadpool_limits(1):
                given, one = prepared(prepare, n), unit(round(rows * n), clock)
            times = [probe(job, given, count, limit, clock) for count in counts]
            cells = [
                f"{t} |" if isinstance(t, str) else f"{t:.3f} s | {t / one:.2f}" for t in times
            ]
            print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--limit", type=float, default=30.0, help="seconds before a job is ended")
    parser.add_argument("--cpu", action="store_true", help="processor time, on one thread only")
    run(**vars(parser.parse_args()))
