"""Time to the published optimum from random starts, beside pyPESTO. Writes results/petab.md.

THERMOKIN_SHARED names the folder whose data/petab-benchmarks holds the problems.
"""

import logging
import os
import tempfile
import warnings
from pathlib import Path

import harness
import numpy as np
import peers

import thermokin as tk

PEER_SECONDS = 60


def ours(problem, published):
    """Return the seconds per start that reaches the optimum, and those of a default search."""
    tk.fit(problem, "mode", 0, starts=1, workers=1)
    options = {"start": "random", "workers": 1, "progress": False}
    seconds, many = harness.timed(lambda: tk.fit(problem, "mode", 0, starts=128, **options))
    shortfall = published - problem.log_likelihood(many.values)  # priors are flat on these scales
    hits = (many.starts > many.starts[0] + shortfall - 0.1).sum()
    whole, fit = harness.timed(lambda: tk.fit(problem, "mode", 1, **options))
    assert problem.log_likelihood(fit.values) > published - 0.1
    return seconds / hits, f"{hits} of 128", whole


def theirs(path, published):
    from pypesto import optimize

    np.random.seed(0)  # noqa: NPY002 (pyPESTO draws its starts from this generator)
    with tempfile.TemporaryDirectory() as folder:
        problem = peers.pypesto_problem(path, Path(folder, "compiled"))
        spent = 0
        values = []
        optimizer = optimize.FidesOptimizer(verbose=logging.CRITICAL)
        while spent < PEER_SECONDS and len(values) < 128:
            seconds, result = harness.timed(
                lambda: optimize.minimize(problem, optimizer, 1, progress_bar=False)
            )
            spent += seconds
            values += result.optimize_result.fval
    hits = sum(value is not None and -value > published - 0.1 for value in values)
    return spent / max(hits, 1), f"{hits} of {len(values)}", hits


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    rows = []
    for name in ("Blasi", "Boehm", "Bruno", "Sneyd"):
        (path,) = Path(os.environ["THERMOKIN_SHARED"], "data/petab-benchmarks").glob(
            f"{name}*/*.yaml"
        )
        problem = tk.read_petab(path)
        published = problem.log_likelihood()
        (each, share, whole) = ours(problem, published)
        (peer, peer_share, hits) = theirs(path, published)
        over = "" if hits else "over "
        rows.append(
            [
                name,
                f"{each:.3f} s",
                share,
                f"{over}{peer:.2f} s",
                peer_share,
                f"{over}{peer / each:.0f}×",
                f"{whole:.1f} s",
            ]
        )
        print(rows[-1])
    header = [
        "Problem",
        "thermokin",
        "Starts that arrive",
        "pyPESTO",
        "Starts that arrive",
        "Ratio",
        "Our default search",
    ]
    (harness.RESULTS / "petab.md").write_text(
        "# Reaching published optima\n\n"
        f"`python benchmarks/petab_optima.py`, on one core ({harness.hardware()}). The figure is"
        " CPU time per random start that ends at most 0.1 below the published log likelihood:"
        " the expected time to the optimum. pyPESTO uses AMICI and fides at their defaults, for"
        f" {PEER_SECONDS} s or 128 starts. Compilation is left out for both, and the target is 10×."
        ' The last column is a whole `tk.fit(method="mode")`, which goes on until several starts'
        " agree.\n\n"
        f"{harness.table(header, rows)}\n"
    )


if __name__ == "__main__":
    main()
