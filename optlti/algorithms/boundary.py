"""Exact polynomials on the stability boundary, which the half plane makes the axis w = jν."""

from functools import cache

from optlti.numerics import exact
from optlti.numerics.exact import Exact, Polynomial

_X = Polynomial([0, 1])


def half_plane(polynomial: Polynomial, degree: int, continuous: bool) -> Polynomial:
    """Return (1 − w)^degree · polynomial((1 + w)/(1 − w)), or a continuous one as it is."""
    if continuous or not polynomial:
        return polynomial
    terms = zip(polynomial.coeffs(), _bilinear_basis(degree), strict=False)
    return sum((basis * coefficient for coefficient, basis in terms), Polynomial())


@cache
def _bilinear_basis(degree: int) -> list[Polynomial]:
    return [
        Polynomial([1, 1]) ** k * Polynomial([1, -1]) ** (degree - k) for k in range(degree + 1)
    ]


class OnBoundary:
    """The loop G = n/d at w = jν, through polynomials in x = ν².

    |d|² = below(x), |n|² = above(x), and n·d̄ = real(x) + jν·imaginary(x).
    """

    def __init__(self, d: Polynomial, n: Polynomial, continuous: bool) -> None:
        fixed = d.gcd(n)
        self.degree = d.degree() - fixed.degree()
        self.d, self.n = (half_plane(part // fixed, self.degree, continuous) for part in (d, n))
        (d_even, d_odd), (n_even, n_odd) = _even_and_odd(self.d), _even_and_odd(self.n)
        self.below, self.above = real_product(self.d, self.d), real_product(self.n, self.n)
        self.real = real_product(self.n, self.d)
        self.imaginary = n_odd * d_even - n_even * d_odd

    def crossings(self) -> list[Exact]:
        """Return every λ, ascending, at which a moving root of d + λn is on the boundary.

        There G = −1/λ is real: at ν = 0, at ν = ∞, or at a root of `imaginary`. Those include
        the poles and the zeros on the boundary, whose λ of 0 and ∞ a rounded root would miss.
        """
        found = {-self.d[k] / self.n[k] for k in (0, self.degree) if self.n[k] != 0}
        poles, zeros = (Polynomial.gcd(*_even_and_odd(p)) for p in (self.d, self.n))
        if rest := self.imaginary:
            found |= {Exact(0) for _ in exact.positive_roots(poles)}
            while (shared := rest.gcd(poles * zeros)).degree() > 0:
                rest //= shared
        for x in exact.positive_roots(rest):
            if above := exact.evaluated(self.above, x):
                found.add(exact.short(-exact.evaluated(self.real, x) / above))
        return sorted(found)


def real_product(p: Polynomial, q: Polynomial) -> Polynomial:
    """Return the real part of p(jν) times the conjugate of q(jν), as a polynomial in x = ν²."""
    (p_even, p_odd), (q_even, q_odd) = _even_and_odd(p), _even_and_odd(q)
    return p_even * q_even + _X * p_odd * q_odd


def _even_and_odd(polynomial: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Return (even, odd) with polynomial(jν) = even(ν²) + jν·odd(ν²)."""
    signed = [-c if k & 2 else c for k, c in enumerate(polynomial.coeffs())]
    return Polynomial(signed[::2]), Polynomial(signed[1::2])
