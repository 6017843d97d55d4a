"""How far left · Aᵏ · right can move when A changes to A + δ·b·c.

With the sequences u = left·Aᵏ·b, g = c·Aᵏ·b and v = c·Aᵏ·right, the second derivative by δ is
the convolution 2·u ∗ g ∗ (1 − δg)⁻³ ∗ v. By Young's inequality it is at most

    2·‖u‖₂·‖g‖₁·‖v‖₂ / (1 − |δ|·‖g‖₁)³,

where for the steps up to k the norms need only be taken that far.

That bound holds only while δ moves the poles by less than their damping. The amplitudes of a
ringing response change more slowly, and are bounded by contour integrals round the poles.
"""

from collections.abc import Sequence

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.norms import energies
from optlti.numerics.powers import Powers


def curvature(
    powers: Powers, b: Array, c: Array, horizons: Array, waits: Sequence[int] = (0, 0, 0)
) -> tuple[Array, Array]:
    """Return 2‖u‖₂‖g‖₁‖v‖₂ and ‖g‖₁ up to each horizon, each of shape (systems, horizons).

    `waits` counts the leading zeros of v, g and u. Each is needed only for the steps that the
    other two leave.
    """
    top = powers.last_level(1e-12)
    b, c = powers.form.inverse @ b * powers.tick, c @ powers.form.basis
    with np.errstate(over="ignore", invalid="ignore"):
        of_b, of_right = (powers.gramians(top, side, stride=0) for side in (b, powers.right))
        # Over each octave, ‖g‖₁ is at most ‖g‖₂ times the root of the octave's length.
        lengths = 2.0 ** np.arange(top + 1)[:, None]
        octaves = np.sqrt(lengths * energies(c @ powers.ladder(top), of_b))
        g = np.cumsum(np.vstack([np.sqrt(energies(c, of_b[:1])), octaves]), axis=0)
        spans = (horizons - sum(waits) + np.array(waits)[:, None]) / powers.tick
        to_v, to_g, to_u = np.ceil(np.log2(spans)).clip(0, top).astype(int)
        u = np.sqrt(abs(np.vecdot(powers.left.conj().mT @ powers.left, of_b).real.sum(axis=-1)))
        return (2 * u[to_u] * g[to_g] * np.sqrt(energies(c, of_right))[to_v]).T, g[to_g].T


def envelope(
    powers: Powers, b: Array, c: Array, growth: float, times: Array
) -> tuple[Array, Array, Array]:
    """Return a, s and t such that from each time on the norm is below a + |δ|·s/(1 − |δ|·t).

    This holds for every δ at which no pole grows faster than exp(growth·k). Each pole stays
    within a circle a quarter as wide as its distance to the next, on which the resolvent changes
    by δ·u·v/(1 − δg). Each result has a row for each system.
    """
    poles, n = powers.form.poles.values, powers.logs.shape[-1]
    b, c = powers.form.inverse @ b, c @ powers.form.basis
    with np.errstate(all="ignore"):
        sides = *powers.residues.by_pole(powers.left, b), *powers.residues.by_pole(c, powers.right)
        left, b, c, right = (np.linalg.norm(side, axis=-1) for side in sides)
        apart = abs(poles[:, None] - poles[..., None])
        radii = np.where(np.eye(n), np.inf, apart).min(axis=-1) / 4
        nearness = 1 / abs(apart - radii[..., None])
        u, v, g = ((nearness @ x[..., None])[..., 0] for x in (left * b, c * right, c * b))
        reach = poles.real + radii if powers.continuous else np.log(abs(poles) + radii)
        decays = np.exp(np.minimum(reach, growth)[..., None] * times)
        a, s = ((x[:, None] @ decays)[:, 0] for x in (powers.amplitudes, radii * u * v))
        return a, s, g.max(axis=-1, keepdims=True)
