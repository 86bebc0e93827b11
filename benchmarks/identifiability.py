"""Time ACE beside R's acepack, MOTA and the analysis of EGF/ERK; count how often they are right.

Writes results/identifiability.md. acepack is Debian's r-cran-acepack.
"""

import harness  # isort: skip

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import thermokin as tk
from thermokin import examples

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from relations import CASES, known_table

FITS = 16
ACEPACK = """
table <- as.matrix(read.table("table.txt")); y <- table[, 1]; x <- table[, -1, drop = FALSE]
write(acepack::ace(x, y)$ty, "response.txt", 1)
calls <- ceiling(1e5 / length(x))
once <- function() sum(system.time(for (i in 1:calls) acepack::ace(x, y), FALSE)[1:2]) / calls
cat(min(replicate(7, once())), as.character(packageVersion("acepack")))
"""


def acepack(x, y):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "table.txt"), np.column_stack([y, x]))
        Path(folder, "time.R").write_text(ACEPACK)
        seconds, version = subprocess.check_output(
            ["Rscript", "time.R"], cwd=folder, text=True
        ).split()
        return float(seconds), np.loadtxt(Path(folder, "response.txt")), version


def ace_row(rows, count):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (count, rows)).T
    shapes = [lambda v: v**3, lambda v: np.sin(3 * v), np.square, np.abs]
    truth = sum(f(v) for f, v in zip(shapes, x.T, strict=False)) + 0.1 * rng.normal(size=rows)
    y = np.exp(truth)
    found, (peer, response, version) = tk.ace(x, y), acepack(x, y)
    ours = harness.best(lambda: tk.ace(x, y))
    matches = [f"{abs(np.corrcoef(f, truth)[0, 1]):.3f}" for f in (found.response, response)]
    return [
        f"{rows:,} × {count}",
        f"{1e3 * ours:.3f} ms",
        f"{1e3 * peer:.3f} ms",
        f"{peer / ours:.1f}×",
        *matches,
    ], version


def ace_table():
    rows, versions = zip(*(ace_row(n, k) for n in (100, 1000) for k in (1, 4)), strict=True)
    header = [
        "Rows × predictors",
        "`tk.ace`",
        f"acepack {versions[0]}",
        "against acepack",
        "match, ours",
        "match, acepack",
    ]
    return harness.table(header, rows)


def time_table():
    net, conditions = examples.model("egf_erk"), examples.EGF_ERK_CONDITIONS
    problem = tk.Problem(
        net, tk.synthetic_data(net, examples.EGF_ERK_TIMES, conditions, seed=0), conditions
    )
    first, second = (
        known_table(case, 0, extra=extra)[0]
        for case, extra in [("three groups", 1), ("product and long sum", 0)]
    )
    related = first.join(second.add_suffix("b"))
    free = known_table("all free", 0, extra=10)[0]
    epo, candidates = examples.epo_problem(), examples.egf_erk_candidates()
    jobs = {
        "`mota`, 200 × 20 with five groups": lambda: tk.mota(related, 0, workers=1),
        "`mota`, 200 × 20 independent": lambda: tk.mota(free, 0, workers=1),
        "`identifiability`, EGF/ERK": lambda: tk.identifiability(problem, 0, workers=1),
        "`identifiability`, Epo": lambda: tk.identifiability(epo, 0, workers=1),
        "`profile`, all 18 constants of EGF/ERK": lambda: tk.profile(problem, seed=0, workers=1),
        "`suggest_design`, EGF/ERK": lambda: tk.suggest_design(
            net, candidates, np.geomspace(1e-4, 1, 41), workers=1
        ),
    }
    return harness.table(
        ["Call", "CPU time"], [[name, f"{harness.best(job):.2f} s"] for name, job in jobs.items()]
    )


def recovered(case, size, seeds, thresholds):
    tables = (known_table(case, seed, size) for seed in range(seeds))
    hits = sum(
        tk.mota(table, seed, thresholds=thresholds, workers=1).groups == groups
        for seed, (table, groups) in enumerate(tables)
    )
    return f"{hits} of {seeds}"


def recovery_table():
    cases = [(case, 200, 40 if groups else 100) for case, (_, _, groups) in CASES.items()]
    rows = [
        [
            case,
            size,
            recovered(case, size, seeds, "permutation"),
            recovered(case, size, 10, "paper"),
        ]
        for case, size, seeds in [*cases, ("all free", 50, 200)]
    ]
    return harness.table(["Table", "rows", "default thresholds", "the paper's thresholds"], rows)


def design_table():
    net, rows = examples.model("egf_erk"), []
    designs = {
        "the paper's": tk.evaluate_design(net, examples.EGF_ERK_CONDITIONS, examples.EGF_ERK_TIMES),
        "suggested": tk.suggest_design(
            net, examples.egf_erk_candidates(), np.geomspace(1e-4, 1, 41)
        ),
    }
    for design in designs.values():
        problems = (
            tk.Problem(net, design.simulate(seed), design.conditions) for seed in range(FITS)
        )
        fits = [tk.fit(problem, seed=0, progress=False, workers=1) for problem in problems]
        errors = np.log(
            [fit.values / [net.parameters[n] for n in fit.values.index] for fit in fits]
        )
        rmses = [
            design.rmse,
            [fit.summary()["rmse"] for fit in fits],
            (errors**2).mean(axis=0) ** 0.5,
        ]
        rows.append(
            [
                design.d_criterion,
                np.mean([fit.d_criterion for fit in fits]),
                *(np.exp(np.log(r).mean()) for r in rmses),
            ]
        )
    cells = [
        [name, *(f"{d:.2f}" for d in row[:2]), *(f"{r:.3f}" for r in row[2:])]
        for name, row in zip(designs, rows, strict=True)
    ]
    cells.append(
        ["gain", "", "", *(f"{a / b:.2f}×" for a, b in zip(rows[0][2:], rows[1][2:], strict=True))]
    )
    header = [
        "Design",
        "D, forecast",
        "D, fitted",
        "RMSE, forecast",
        "RMSE, posterior",
        "RMSE from the truth",
    ]
    return harness.table(header, cells)


def main():
    parts = [
        "# Identifiability and design",
        f"Measured by `python benchmarks/identifiability.py` on one core ({harness.hardware()}).",
        "## One ACE fit",
        "The least CPU time of a call, each with its defaults. The smoothers differ: ours is MOTA's"
        " 7-point running mean, and acepack's is the supersmoother, which does more work. The match"
        " is the correlation of the fitted transform of the response with the true one.",
        ace_table(),
        "## Whole analyses",
        "The least of three calls.",
        time_table(),
        "## Known groups",
        "In how many random tables `mota` returns exactly the true groups. The tables are"
        " those of `tests/relations.py`.",
        recovery_table(),
        "## A design for EGF/ERK",
        "Both designs have 364 measurements with 30 % noise. The suggested one chooses 4 of 7"
        " conditions (the control, and Shc, Grb2 or Sos a hundredfold up or down), each with 7"
        f" samples from 41 times between 0.0001 and 1 minute. Fitted figures are from {FITS} "
        "simulated data sets for each. RMSE is that of ln k, as a geometric mean over the 18"
        " constants.",
        design_table(),
    ]
    (harness.RESULTS / "identifiability.md").write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
