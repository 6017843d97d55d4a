"""An agent and its controller as one open loop."""

from dataclasses import replace

import numpy as np

from optlti.algorithms.algorithm import Algorithm, check_order
from optlti.core.checks import Array
from optlti.numerics.exact import echelon, inverse, zeros

#: The exact [[A, B], [C, D]] of a proper system, and its number of states.
Realization = tuple[Array, int]


def _parts(system: Realization) -> tuple[Array, Array, Array, Array]:
    S, n = system
    return S[:n, :n], S[:n, n:], S[n:, :n], S[n:, n:]


def controlled(
    agent: Realization, controller: Realization, derivatives: list[Array], continuous: bool,
    measured: bool,
) -> Algorithm:  # fmt: skip
    """Return y = agent·u with u = w − K·λy, or if the noise is `measured`, u = −K·(λy + w).

    K is the controller plus Σ derivatives[j]·sʲ⁺¹. The query is what K needs of y: y itself for the
    controller's states, and the sum of the terms that pass straight through it.
    """
    (A, B, C, D), (F, G, H, K) = _parts(agent), _parts(controller)
    (n, m), p, k = B.shape, len(C), len(F)
    check_order(n + k)
    if not derivatives:
        # g = λy drives the controller, and u = w − Hξ − Kg.
        drive = np.block([[-H, -K, np.eye(m, dtype=object)]])
        top = np.hstack([np.vstack([A, C]), np.vstack([B, D]) @ drive])
        middle = np.hstack([zeros(k, n), F, G, zeros(k, m)])
        matrix = np.vstack([top[:n], middle, top[n:], top[n:]])
        return Algorithm(matrix, continuous, 0, (p, m, p), min(m, p) == 1)

    # The j-th derivative of y is CAʲx + markov[j]·u, as long as no derivative of u comes into it.
    C = np.array([_with_exact_degree(A, B, row, len(derivatives)) for row in C])
    views, markov = [C], [D]
    for _ in derivatives:
        views, markov = [*views, views[-1] @ A], [*markov, views[-1] @ B]
    gains = [K, *derivatives]
    if any(any(term.flat) for term in _improper_part(gains, markov)):
        raise ValueError(
            "The loop controller·agent is improper: the controller differentiates more often than "
            "the agent integrates. Lower its degree, or add a filter such as s/(τs + 1)."
        )
    through, direct = (sum(map(np.matmul, gains, terms)) for terms in (views, markov))
    # g = λ·(through·x + direct·u, y), and u = w − Hξ − g₁; y is left out if no state needs it.
    extra = p * bool(k)
    drive = np.hstack([-H, -np.eye(m, m + extra, dtype=object), np.eye(m, dtype=object)])
    seen = np.vstack([A, through, C[:extra], C]), np.vstack([B, direct, D[:extra], D])
    top = np.hstack([seen[0], seen[1] @ drive])
    middle = np.hstack([zeros(k, n), F, zeros(k, m), G[:, :extra], zeros(k, m)])
    matrix = np.vstack([top[:n], middle, top[n:]])
    if not measured:
        return Algorithm(matrix, continuous, 0, (m + extra, m, p), min(m, p) == 1)
    if (noise := _shifted(matrix[:, :n], matrix[:, -m:], gains, n)) is not None:
        noise[n : n + k] += G
        matrix = np.hstack([matrix[:, :-m], noise])
        return Algorithm(matrix, continuous, 0, (m + extra, p, p), min(m, p) == 1)
    # The loop would differentiate the noise, so the state takes up all of λy + w in its place.
    if (both := _shifted(np.vstack([A, C]), np.vstack([B, D]), gains, n)) is None:
        raise ValueError(
            'With noise="measurement" the output would hold a derivative of white noise, since '
            "agent·controller is improper. Add a filter such as s/(τs + 1) to the controller."
        )
    series = np.block([[A, B @ H, -both[:n]], [zeros(k, n), F, G], [C, D @ H, -both[n:]]])
    whole = controlled((series, n + k), (np.eye(p, dtype=object), 0), [], continuous, False)
    return replace(whole.with_gradient_noise(), is_siso=min(m, p) == 1)


def _with_exact_degree(A: Array, B: Array, row: Array, count: int) -> Array:
    """Return a row of C whose first Markov parameters are zero where only rounding is left of them.

    A change of coordinates leaves that much, and a derivative would turn it into a feedthrough.
    """
    unseen = []
    for column in B.T:
        sizes = abs(column)
        for k in range(count):
            seen, terms = abs(row @ column), abs(row).sum() * sizes.max(initial=0)
            if seen * 2**44 > terms or (
                seen and float(seen) > 1e-9 * _usual_size(A, B, row, k, count)
            ):
                break
            unseen.append(column)
            column, sizes = A @ column, abs(A) @ sizes
    if not any(row @ column for column in unseen):
        return row
    V = echelon(np.array(unseen))[0]
    change = row @ V.T @ inverse(V @ V.T) @ V
    return row - change if abs(change).max() * 10**10 < abs(row).max() else row


@np.errstate(all="ignore")
def _usual_size(A: Array, B: Array, row: Array, k: int, count: int) -> float:
    """Return the size of row·AᵏB if it is small only because the states have unlike units."""
    rounded, rows = A.astype(float), [row.astype(float)]
    speed = abs(np.linalg.eigvals(rounded)).max(initial=0) or 1.0
    for _ in range(len(A) + count):
        rows.append(rows[-1] @ rounded / speed)
    return float(np.nan_to_num(abs(rows @ B.astype(float))).max() * speed**k)


def _improper_part(gains: list[Array], markov: list[Array]) -> list[Array]:
    """Return the coefficients of s, s², … in Σ gains[j]·sʲ times Σ markov[j]·s⁻ʲ."""
    return [sum(map(np.matmul, gains[power:], markov)) for power in range(1, len(gains))]


def _shifted(of_state: Array, of_input: Array, gains: list[Array], n: int) -> Array | None:
    """Return the columns for u = −Σ gains[j]·w⁽ʲ⁾, if the first n rows can take up each derivative.

    A term b·w⁽ʲ⁾ in ẋ is taken up by x − b·w⁽ʲ⁻¹⁾, which leaves A as it is.
    """
    columns = -of_input @ gains[-1]
    for gain in gains[-2::-1]:
        if any(columns[n:].flat):
            return None
        columns = of_state @ columns[:n] - of_input @ gain
    return columns
