"""Plain models of awkward kinds, against arithmetic with 300 bits."""

import control as ct
import flint
import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.optimize
from oracles import draws
from scipy.sparse.csgraph import connected_components
from scipy.stats import ortho_group
from slycot.exceptions import SlycotArithmeticError

import optlti as ol
from optlti.systems.rounded import MAX_EXACT_ORDER


@pytest.fixture(autouse=True)
def _long_floats():
    with flint.ctx.workprec(300):
        yield


def long(matrix):
    return flint.arb_mat(np.asarray(matrix, dtype=float).tolist())


def rounded(matrix):
    return np.array(matrix.mid().tolist()).astype(complex)


def true_variance(system):
    """Sum the series of the Gramian by doubling, after a bilinear map if it is continuous."""
    A, B, C, identity = map(long, (system.A, system.B, system.C, np.eye(system.nstates)))
    P = B * B.transpose()
    if not system.dt:
        shift = float(np.exp(np.log(abs(system.poles()) + 1e-30).mean()))
        inverse = (identity * shift - A).solve(identity, algorithm="approx")
        A, P = inverse * (identity * shift + A), inverse * P * inverse.transpose() * (2 * shift)
    while abs(rounded(A)).max() > 1e-60:
        A, P = (A * A).mid(), (P + A * P * A.transpose()).mid()
    return float((C * P * C.transpose()).trace()) + (system.D**2).sum()


def true_gain(system, omega):
    if np.isinf(omega):
        return np.linalg.norm(system.D, 2)
    point = flint.acb(0, omega).exp() if system.dt else flint.acb(0, omega)
    shifted = flint.acb_mat(long(np.eye(system.nstates))) * point - long(system.A)
    solved = shifted.solve(flint.acb_mat(long(system.B)), algorithm="approx")
    return np.linalg.norm(rounded(long(system.C) * solved + long(system.D)), 2)


def true_norm(system, time):
    power = long(system.A) ** int(time) if system.dt else (long(system.A) * time).exp()
    return np.linalg.norm(rounded(power), 2)


def schur_like(rng, n, dt, damping, decades):
    """Return a stable block triangle with pairs of poles of this damping, over these decades."""
    T = np.triu(rng.normal(size=(n, n)), 1) * rng.uniform(0, 1.5) / np.sqrt(n)
    speeds = 10 ** -np.sort(rng.uniform(0, decades, n))
    T = T * speeds - np.diag(speeds * rng.uniform(0.3, 1, n))
    for i in range(0, n - 1, 2):
        if rng.random() < 0.6:
            T[i : i + 2, i : i + 2] = speeds[i] * np.array([[-damping, 1], [-1, -damping]])
    return scipy.linalg.expm(rng.uniform(0.3, 3) * T) if dt else T


def model(kind, rng):
    dt, n = bool(rng.integers(2)), int(rng.integers(2, 6))
    p, m = rng.integers(2, 4, 2) if kind == "MIMO" else rng.integers(1, 3, 2)
    damping, decades = 10 ** rng.uniform(-3, 0), rng.uniform(0, 2)
    if kind == "stiff":
        n, decades = int(rng.choice([4, 14])), rng.uniform(3, 9)
    A = schur_like(rng, n, dt, damping, decades)
    B, C, D = rng.normal(size=(n, m)), rng.normal(size=(p, n)), np.zeros((p, m))
    V = ortho_group.rvs(n, random_state=rng) * 10 ** rng.uniform(0, 1, n)
    V = V @ ortho_group.rvs(n, random_state=rng)
    if kind == "block-triangular":  # copies in a chain, shuffled, which floats would scatter
        copies = int(rng.integers(2, 5))
        link = rng.normal(size=(n, n)) * 10 ** rng.uniform(-2, 0)
        A = np.kron(np.eye(copies), V @ A @ np.linalg.inv(V)) + np.kron(np.eye(copies, k=-1), link)
        n, order = n * copies, rng.permutation(n * copies)
        A, B, C = A[np.ix_(order, order)], rng.normal(size=(n, m)), rng.normal(size=(p, n))
    else:
        A, B, C = V @ A @ np.linalg.inv(V), V @ B, C @ np.linalg.inv(V)
    if kind == "badly scaled":
        scale = 10 ** rng.uniform(-8, 8, (3, n))
        A = A * scale[0] / scale[0][:, None]
        B, C = B / scale[rng.integers(2)][:, None], C * scale[2 * rng.integers(2)]
    if kind == "biproper" or (kind == "MIMO" and dt):
        D = rng.normal(size=(p, m)) * 10 ** rng.uniform(0, 2.5)
    return ct.ss(A, B, C, D, dt)


@pytest.mark.parametrize("seed", draws(25))
@pytest.mark.parametrize("kind", ["biproper", "badly scaled", "MIMO", "block-triangular", "stiff"])
def test_figures_have_nine_digits(kind, seed):
    system, engine = model(kind, np.random.default_rng(seed)), ("auto", "modal")[seed % 2]
    J = ol.variance(system, engine=engine)
    expected = np.inf if system.D.any() and not system.dt else true_variance(system)
    assert pytest.approx(expected, rel=1e-9) == J

    peak = ol.hinf_norm(system, engine=engine)
    assert peak == pytest.approx(true_gain(system, peak.frequency), rel=1e-9)
    poles = ol.poles(system, engine=engine)
    poles = np.log(poles + 1e-300) if system.dt else poles
    near = abs(poles.imag[:, None] + poles.real[:, None] * np.linspace(-6, 6, 25)).ravel()
    omega = np.r_[0, near, np.geomspace(abs(poles).min() / 30, abs(poles).max() * 30, 150)]
    omega = omega[omega <= np.pi] if system.dt else omega
    balanced, (scale, _) = scipy.linalg.matrix_balance(system.A, permute=False, separate=True)
    points = (np.exp(1j * omega) if system.dt else 1j * omega)[:, None, None]
    solved = np.linalg.solve(points * np.eye(len(scale)) - balanced, system.B / scale[:, None])
    swept = np.linalg.norm(system.C * scale @ solved + system.D, 2, axis=(1, 2))
    assert true_gain(system, omega[swept.argmax()]) <= peak * (1 + 1e-9)

    if seed % 5 == 0:
        hump = ol.hump(system, engine=engine)
        assert hump == pytest.approx(true_norm(system, hump.step), rel=1e-9)
        times = np.r_[hump.step * np.array([0.5, 0.99, 1.01, 2, 3]), 1 / abs(poles[:3])]
        assert max(true_norm(system, time) for time in times) <= hump * (1 + 1e-9)


@pytest.mark.parametrize("engine", ["auto", "modal"])
def test_peak_gains_that_a_first_search_misses(engine):
    assert ol.hinf_norm(ct.tf([1, 3, 0], [1, 3, 5]), engine=engine) == pytest.approx(
        1.2958287896, rel=1e-10
    )
    numerator = [0.436613, 0.303609, -0.518039, 0.097289, -0.003126]
    shallow = ct.tf(numerator, [1, -0.270229, 0.05211, -0.011528, 0.000321], True)
    assert ol.hinf_norm(shallow, engine=engine) == pytest.approx(0.9917691, abs=5e-8)


@pytest.mark.parametrize("seed", [2640, 3222])
def test_a_slow_resonance_of_a_finely_sampled_model(seed):
    system = model("stiff", np.random.default_rng(seed))
    peak = ol.hinf_norm(system)
    assert system.dt and peak.frequency < 1e-8
    assert peak == pytest.approx(true_gain(system, peak.frequency), rel=1e-9)


def test_equal_resonances_in_series():
    system = model("block-triangular", np.random.default_rng(7731))
    assert ol.variance(system) == pytest.approx(true_variance(system), rel=1e-9)


@pytest.mark.parametrize("seed", draws(10))
def test_a_chain_of_resonances_beside_a_slower_pole(seed):
    rng = np.random.default_rng(seed)
    damping, link = 10 ** rng.uniform(-2, -1), 10 ** rng.uniform(2, 2.7)
    chain = np.kron(np.eye(3), [[-damping, 5], [-5, -damping]]) + np.eye(6, k=2) * damping * link
    T, V = scipy.linalg.block_diag(chain, -damping / 2), ortho_group.rvs(7, random_state=rng)
    A = V @ (scipy.linalg.expm(0.3 * T) if seed % 2 else T) @ V.T
    system = ct.ss(A, rng.normal(size=(7, 1)), rng.normal(size=(1, 7)), 0, bool(seed % 2))
    assert ol.variance(system) == pytest.approx(true_variance(system), rel=1e-9)
    peak = ol.hinf_norm(system)
    assert peak == pytest.approx(true_gain(system, peak.frequency), rel=1e-9)


@pytest.mark.parametrize("name", ["CDplayer", "beam"])
def test_benchmark_models(name, data):
    saved = scipy.io.loadmat(data / f"{name}.mat")
    A, B, C = (scipy.sparse.coo_array(saved[key]).toarray().astype(float) for key in "ABC")
    system, P = ct.ss(A, B, C, 0), scipy.linalg.solve_continuous_lyapunov(A, -B @ B.T)
    J = ol.variance(system)
    assert (J, J.engine) == (pytest.approx(np.trace(C @ P @ C.T), rel=1e-9), "control")
    assert ol.hinf_norm(system) == pytest.approx(ct.linfnorm(system)[0], rel=1e-9)


def test_a_peak_gain_on_which_slicot_gives_up(monkeypatch):
    def give_up(*_):
        raise SlycotArithmeticError("The QR algorithm did not converge.", 2)

    monkeypatch.setattr(ct, "linfnorm", give_up)
    peak = ol.hinf_norm(ct.tf(1, [1, 1, 1]), engine="control")
    assert (peak, peak.engine) == (pytest.approx(2 / 3**0.5, rel=1e-12), "modal")


@pytest.mark.parametrize("size", [1e-155, 1e-200])
def test_dynamics_that_are_lost_beside_the_feedthrough(size):
    assert ol.hinf_norm(ct.ss(-0.5, size, size, 3, True)) == 3


def test_a_platoon_keeps_the_poles_of_one_vehicle():
    identity, zero = np.eye(100), np.zeros((100, 100))
    D = identity - np.eye(100, k=-1)
    A = np.block([[zero, identity], [-D, -D]])
    platoon = ct.ss(A, np.vstack([zero, identity]), np.hstack([identity, zero]), 0)
    poles = ol.poles(platoon)
    np.testing.assert_allclose(poles.real + 1j * abs(poles.imag), -0.5 + 0.75**0.5 * 1j, 1e-14)
    assert len(poles) == 200 and ol.rate(platoon) == pytest.approx(np.exp(-0.5), rel=1e-14)
    assert ol.variance(platoon) == pytest.approx(1.31531861109e32, rel=1e-10)


def test_a_variance_beyond_floats_is_an_error():
    for system in (ct.ss(0.5, 1e140, 1e140, 0, True), ct.ss(-1e-140, 1e100, 1e100, 0)):
        with pytest.raises(OverflowError, match="stable, but"):
            ol.variance(system)


@pytest.mark.parametrize("problem", [ol.interval(1, 10), ol.spectrum([1, 2, 3])], ids=repr)
@pytest.mark.parametrize("iterates", [[1], [1.5, -0.4, -0.1]], ids=len)
def test_so_is_that_of_one_mode(problem, iterates):
    system = ol.multistep(problem, iterates, 0.01, readout=[1e300])
    for analysis in (ol.variance, ol.variance_by_eigenvalue, ol.variance_plot):
        with pytest.raises(OverflowError, match="stable, but"):
            analysis(system)


@pytest.mark.parametrize("dt", [0, True])
def test_a_stiff_dense_model_beyond_exact_arithmetic(dt):
    """With V and V⁻¹ in small integers and the poles powers of two, A has no rounding in it."""
    n, rng = 144, np.random.default_rng(0)
    H = scipy.linalg.block_diag(scipy.linalg.hadamard(128), 2 * scipy.linalg.hadamard(16))
    shear = np.eye(n) + np.fliplr(np.diag(np.arange(n) % 2))
    V, inverse = H @ shear, (2 * np.eye(n) - shear) @ H / (H * H).sum(axis=0)
    rates = rng.permutation(2.0 ** -(32 * np.arange(n) // n) * (1 - np.arange(n) % 8 / 16))
    A = dt * np.eye(n) - V * rates @ inverse
    assert n > MAX_EXACT_ORDER and connected_components(A != 0, connection="strong")[0] == 1
    b, c = rng.normal(size=(2, n)).round(1) // 0.25
    system = ct.ss(A, V @ b[:, None], c[None] @ inverse, 0, dt)
    residues = (b * c).astype(np.longdouble)
    both = np.add.outer(rates, rates) - dt * np.outer(rates, rates)
    assert ol.variance(system) == pytest.approx(float(residues @ (1 / both) @ residues), rel=1e-9)
    assert ol.rate(system).growth == pytest.approx(np.log1p(-rates.min()), rel=1e-9)
    peak = ol.hinf_norm(system)
    offset = np.expm1(1j * peak.frequency) if dt else 1j * peak.frequency
    assert peak == pytest.approx(abs((b * c / (offset + rates)).sum()), rel=1e-9)
    hump = ol.hump(system)
    decays = np.exp((np.log1p(-rates * (1 - 1e-16)) if dt else -rates) * hump.step)
    assert hump == pytest.approx(np.linalg.norm(V * decays @ inverse, 2), rel=1e-9)


def test_the_hump_of_diffusion_with_a_source():
    A = np.eye(80, k=1) + np.eye(80, k=-1) - 2 * np.eye(80)
    A[0, 1] = 2
    crest = scipy.optimize.minimize_scalar(
        lambda t: -np.linalg.norm(scipy.linalg.expm(A * t), 2), bounds=(0.3, 2)
    )
    assert ol.hump(A, dt=0) == pytest.approx(-crest.fun, rel=1e-9)
