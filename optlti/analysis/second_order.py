"""Where the hump of a second-order mode, ‖left·Aᵏ·right‖, is known to be largest at m or L."""

import math

import numpy as np

from optlti.core.checks import Array
from optlti.numerics.powers import Powers
from optlti.systems.modal import ModalForm


def never_rises(form: ModalForm, left: Array, right: Array) -> bool:
    """Return whether every mode is a second-order x that starts at rest, and loses energy.

    A flow has the energy x² + ẋ²/det A. A method, with p = det(I − A) and its last step d, has
    x² + (1/p − 1/2)·d², which falls if p + 2|det A| ≤ 2. Both determinants are affine in λ.
    """
    if form.order != 2 or len(left) > 1 or right.shape[1] > 1:
        return False
    A = form.end_blocks.A
    if form.continuous:
        return not (left @ A @ right).any()
    falls = np.linalg.det(np.eye(2) - A) + 2 * abs(np.linalg.det(A)) <= 2
    return bool(falls.all() and (left @ A @ right == left @ right).all())


def dominant_angle(form: ModalForm, left: Array, right: Array) -> float:
    """Return the angle θ of the poles of an end that no mode exceeds while kθ ≤ π/2, or inf.

    With u = (z₁ᵏ − z₂ᵏ)/(z₁ − z₂) and s the norm of the symmetric, traceless part of A,
    ‖Aᵏ‖ = √(det Aᵏ + s²u²) + s|u|. Until its first crest, |u| grows with the rate and with
    |det A|, and falls with θ; and each of these, and s, is at its worst at an end.
    """
    if form.order != 2:
        return math.inf
    ends = form.end_blocks
    A, logs, signs = ends.A, ends.poles.logs, np.sign(ends.poles.values.real)
    angles = abs(logs[:, 0].imag) * (abs(logs[:, 0].imag) > 1e-8 * abs(logs[:, 0].real))
    best, figures = signs.prod(axis=1) >= 0, [ends.poles.growth, logs.real.sum(axis=1), -angles]
    if left is right:
        figures.append(np.hypot(A[:, 0, 0] - A[:, 1, 1], A[:, 0, 1] + A[:, 1, 0]))
    else:  # the row u_k·left·A·right − det A·u_{k−1}·left·right, if its terms do not cancel
        first, second = left @ right, left @ A @ right
        best &= (second[0] == second[1]).all() and not ends.continuous and not angles.min()
        best &= (first * second * signs[:, 1:, None] <= 0).all(axis=(1, 2))
    for figure in figures:
        best &= figure >= figure.max() - 1e-14 * abs(figure.max())
    return float(angles[best].min(initial=math.inf))


def after_crest(form: ModalForm, left: Array, right: Array, angle: float) -> float:
    """Bound the norm of every mode from the crest of the end with the `dominant_angle` on."""
    ends, crest = form.end_blocks, math.pi / 2 / angle
    amplitude = Powers(ends.schur, left, right).amplitudes.sum(axis=1).max()
    crest = crest if ends.continuous else math.floor(crest) + 1
    return float(amplitude * math.exp(ends.poles.growth.max() * crest))
