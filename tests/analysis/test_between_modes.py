"""Each bound between two modes on its own, so that the others cannot hide a slip in it."""

import numpy as np
import pytest

import optlti as ol
from optlti.analysis.between_modes import Octaves, by_curvature, by_ringing, envelope_reach
from optlti.analysis.worst_transient import WorstTransient
from optlti.spectra.modes import Modes

L, STEPS = 9, 500
PROBLEM = ol.interval(1, L)
RINGING = ol.momentum(PROBLEM, 0.2, 0.9, 0.05)
METHODS = {
    "ringing": RINGING,
    "delayed": ol.momentum(PROBLEM, 0.02, 0.5).with_delay(2),
    "three steps": ol.multistep(PROBLEM, [1.9, -1.1, 0.2], [0.1, -0.02]),
    "filtered": ol.momentum(PROBLEM, 0.15, 0.8).with_output_filter(
        ol.multistep(ol.spectrum([1]), [1.8, -0.8], 0.1).mode(1) * 3
    ),
}


def largest_by_octave(system, values, starts):
    """Return max ‖Aᵏ‖ in each octave, with a row for each λ, by plain iteration."""
    A = np.array([system.mode(lam).A for lam in values])
    powers = [np.broadcast_to(np.eye(A.shape[-1]), A.shape)]
    for _ in range(STEPS):
        powers.append(powers[-1] @ A)
    norms = np.linalg.norm(powers, 2, axis=(2, 3))
    return np.maximum.reduceat(norms, np.minimum(starts, STEPS).astype(int)).T


def stretch(system, low, high):
    """Return what the proof knows at both ends, the first step of each octave, and the width."""
    identity = np.eye(system.form.order)
    proof = WorstTransient(system.form, None, system, identity, identity)
    proof._set_up()
    table = proof._rows(system.form.blocks(Modes.of(np.array([low, high]), 1, L)), 0.0)
    width = np.array([[(high - low) / (L - 1)]])
    return Octaves.of_neighbours(table[:, 2:]), proof._affine + proof._starts, width


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("low", "high"), [(1, 1.02), (3, 3.05), (5, 5.5), (8.9, 9)])
def test_each_bound_holds_on_its_own(name, low, high):
    system, values = METHODS[name], np.linspace(low, high, 21)
    ends, starts, width = stretch(system, low, high)
    truth = largest_by_octave(system, values, starts)
    with np.errstate(all="ignore"):
        curved, ringing = by_curvature(ends, width)[0], by_ringing(ends, starts)[0]
    assert (curved >= truth.max(axis=0) * (1 - 1e-12)).all()
    assert (ringing >= truth.max(axis=0) * (1 - 1e-12)).all()
    assert curved[0] < 1.1 * truth.max()  # so it says something
    assert np.isfinite(ringing).all() == (system is RINGING)
    away = abs(values - np.array([[low], [high]]))[..., None] / (L - 1)
    for level in ends.envelope[..., -1].max() * np.array([1.01, 1.5, 100]):
        covered = (away < envelope_reach(ends, level)).any(axis=0)
        assert covered[0, -1]
        assert (truth[covered] <= level).all()
