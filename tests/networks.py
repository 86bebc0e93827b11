"""Random networks, and an independent solver for them, shared by several test files."""

import numpy as np
from scipy.integrate import solve_ivp


def random_network(seed, species=7, reactions=12, decades=6):
    """Return a reaction list with constants spread over `decades`, and the same as arrays."""
    rng = np.random.default_rng(seed)
    left, right = np.zeros((2, reactions, species), int)
    for sides in zip(left, right, strict=True):
        size = rng.integers(1, 3)
        sides[0][:] = np.bincount(rng.integers(species, size=size), minlength=species)
        size = rng.integers(1, size + 1)  # never more molecules out than in, so nothing explodes
        sides[1][:] = np.bincount(rng.integers(species, size=size), minlength=species)
    k = 10 ** rng.uniform(-1, decades - 1, reactions)
    x0 = 10 ** rng.uniform(-2, 1, species)

    def side(counts):
        return " + ".join(f"{n} X{i}" for i, n in enumerate(counts) if n)

    lines = [f"X{i} -> X{i} ; 0\nX{i} = {float(x)!r}" for i, x in enumerate(x0)]
    lines += [f"{side(a)} -> {side(b)} ; {c}" for a, b, c in zip(left, right, k, strict=True)]
    return "\n".join(lines), (left, right, k, x0)


def reference(arrays, times):
    """Solve a mass-action network with SciPy, as [time, species]."""
    left, right, k, x0 = arrays

    def derivative(_, x):
        return (k * np.prod(x**left, axis=1)) @ (right - left)

    span = 0, max(times)
    return solve_ivp(derivative, span, x0, "LSODA", times, rtol=1e-11, atol=1e-18).y.T
