"""The EGF/ERK fit beside other tools, on one core. Writes results/calibration.md."""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import peers

import thermokin as tk
from thermokin import examples
from thermokin.inference.diagnostics import diagnose

NET, CONDITIONS = examples.model("egf_erk"), examples.EGF_ERK_CONDITIONS
TIMES, PEER_RTOL = examples.EGF_ERK_TIMES, 1e-6
DATA = tk.synthetic_data(NET, TIMES, CONDITIONS, seed=0)
PROBLEM = tk.Problem(examples.egf_erk_as_published(), DATA, CONDITIONS)
LOG_DATA = np.log(DATA["value"].to_numpy()).reshape(len(CONDITIONS), len(TIMES), -1)
POINTS = PROBLEM.point(NET.parameters) + np.random.default_rng(0).normal(0, 0.3, (256, 16))
TRIALS = POINTS[:8]

# In a process of its own: the time to start the engine on a trivial model, the time to a new
# model's first result, and a fit's peak memory.
FRESH = """
import time
import thermokin as tk
tk.simulate(tk.parse_reactions("A -> ; 1\\nA = 1"), [1])
print(time.process_time())
from thermokin.examples import EGF_ERK_CONDITIONS as conditions, EGF_ERK_TIMES as times
text = tk.examples.model("egf_erk").source.text
began = time.process_time()
net = tk.parse_reactions(text)
tk.simulate(net, times, conditions)
print(time.process_time() - began)
data = tk.synthetic_data(net, times, conditions, seed=0)
tk.fit(tk.Problem(net, data, conditions), seed=0, workers=1).summary()
print(next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024)
"""


def constants(theta):
    return np.exp(PROBLEM.constraints.basis @ theta)


def curves(problem):
    return problem.posterior.predictions(TRIALS)[0].reshape(-1, *LOG_DATA.shape)


EXACT = curves(PROBLEM.replace(rtol=1e-12))
OURS = [PROBLEM.replace(rtol=rtol) for rtol in np.geomspace(1e-3, 1e-7, 33)]


def matched(error):
    """Return our problem at the loosest tolerance whose error in ln x is no larger than `error`."""
    return next(problem for problem in OURS if abs(curves(problem) - EXACT).max() <= error)


def each(function):
    return harness.best(lambda: [function(theta) for theta in TRIALS]) / len(TRIALS)


def peer_value(solve):
    def log_posterior(theta):
        errors = (np.log(solve(constants(theta))) - LOG_DATA).ravel()
        return -len(errors) / 2 * np.log(errors @ errors) - theta @ theta / 44

    error = abs(np.log([solve(constants(theta)) for theta in TRIALS]) - EXACT).max()
    return each(log_posterior), error


def peer_gradient(solve):
    def gradient(theta):
        k = constants(theta)
        x, slopes = solve(k)
        errors = np.log(x) - LOG_DATA
        weights = (errors / x).ravel() * -errors.size / (errors**2).sum()
        return (
            weights @ slopes.reshape(errors.size, -1) * k @ PROBLEM.constraints.basis - theta / 22
        )

    return each(gradient), abs(
        np.log([solve(constants(theta))[0] for theta in TRIALS]) - EXACT
    ).max()


def pypesto_figures(seconds=60):
    """Return AMICI's set-up time, and the effective draws per second of adaptive Metropolis."""
    from amici.sim.sundials import RDataReporting
    from pypesto import optimize, sample

    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        path = tk.write_petab(PROBLEM, Path(folder, "petab")).with_name("model.xml")
        set_up, model = harness.timed(lambda: peers.amici_model(path, NET, Path(folder, "built")))
        problem = peers.pypesto_posterior(
            model, NET, CONDITIONS, TIMES, np.exp(LOG_DATA), PEER_RTOL
        )
        optimizer = optimize.FidesOptimizer(verbose=logging.ERROR)
        top = optimize.minimize(problem, optimizer, 1, progress_bar=False).optimize_result[0]
        # Its best case: it starts at the mode, with Laplace's covariance, and neither is timed.
        options = {"cov0": np.linalg.inv(top.hess) * 2.38**2 / 16, "show_progress": False}
        sampler = sample.AdaptiveMetropolisSampler(
            options | {"decay_constant": 0.99, "threshold_sample": 2000}
        )
        problem.objective.amici_reporting = RDataReporting.likelihood
        sampler.initialize(problem, top.x)
        spent = 0
        while spent < seconds:
            spent += harness.timed(lambda: sampler.sample(500))[0]
    return set_up, diagnose(np.array(sampler.trace_x)[None]).bulk.min() / spent


def row(work, ours, peer, theirs, ratio, target, note=""):
    print(work, ours, peer, theirs, ratio, note, file=sys.stderr)
    return [
        work,
        ours,
        peer,
        theirs,
        f"{ratio:,.1f}×" if ratio < 100 else f"{ratio:,.0f}×",
        target,
        note,
    ]


def compared(work, ours, peer, theirs, error, target):
    problem = matched(error)
    seconds = ours(problem)
    note = f"{abs(curves(problem) - EXACT).max():.0e} against {error:.0e}"
    return row(
        work,
        f"{seconds * 1e6:.0f} µs",
        peer,
        f"{theirs * 1e6:,.0f} µs",
        theirs / seconds,
        target,
        note,
    )


def main():
    def batch(problem):
        return harness.best(lambda: problem.log_posterior(POINTS)) / len(POINTS)

    rows, timings = [], {}
    for peer in (peers.roadrunner, peers.numbalsoda, peers.diffsol):
        for name, make in peer(NET, CONDITIONS, TIMES).items():
            timings[name] = peer_value(make(PEER_RTOL))
            target = "20×" if peer is peers.roadrunner else "3×"
            rows.append(
                compared("`log_posterior`, in batches", batch, name, *timings[name], target)
            )
    runner, error = timings["libRoadRunner"]
    single = "`log_posterior`, one point", lambda problem: each(problem.log_posterior)
    rows.append(compared(*single, "libRoadRunner", runner, error, "8×"))
    gradient = "with its gradient", lambda problem: each(problem.log_posterior_and_gradient)
    for name, make in peers.diffsol(NET, CONDITIONS, TIMES, sensitivities=True).items():
        rows.append(compared(*gradient, name, *peer_gradient(make(PEER_RTOL)), "10×"))

    fits = [
        harness.timed(lambda s=s: tk.fit(PROBLEM, seed=s, workers=1, progress=False))
        for s in range(6)
    ][1:]
    whole = np.median([seconds for seconds, _ in fits])
    rate = np.median([fit.diagnostics.bulk.min() / seconds for seconds, fit in fits])
    output = subprocess.run([sys.executable, "-c", FRESH], capture_output=True, check=True).stdout
    loading, first, megabytes = map(float, output.split())
    peer = "3,000 libRoadRunner evaluations", f"{3000 * runner:.2f} s"
    rows.append(
        row(
            "default `tk.fit`, whole",
            f"{whole:.2f} s, {megabytes:.0f} MB",
            *peer,
            3000 * runner / whole,
            "1×, 500 MB",
        )
    )

    priors = tk.paper_priors(NET, tk.Arrhenius.from_range(-17, -3, -7), tk.InverseGamma(3, 1))
    paper = matched(error).replace(priors=priors)
    mem = min(
        harness.timed(lambda: tk.fit(paper, "mem", 0, workers=1, progress=False))[0]
        for _ in range(2)
    )
    peer = "as many in libRoadRunner", f"{70_000 * runner:.0f} s"
    rows.append(row("MEM, 70,000 evaluations", f"{mem:.1f} s", *peer, 70_000 * runner / mem, "10×"))

    set_up, peer_rate = pypesto_figures()
    peer = "pyPESTO's adaptive Metropolis", f"{peer_rate:.1f}"
    rows.append(row("effective draws per second", f"{rate:,.0f}", *peer, rate / peer_rate, "500×"))
    peer = "AMICI's set-up", f"{set_up:.0f} s"
    rows.append(
        row("a new model's first result", f"{first * 1e3:.0f} ms", *peer, set_up / first, "30×")
    )

    header = ["Work", "thermokin", "Peer", "Its figure", "Ratio", "Target", "Error in ln x"]
    (harness.RESULTS / "calibration.md").write_text(
        "# Fitting EGF/ERK\n\n"
        f"`python benchmarks/calibration.py`, on one core ({harness.hardware()}), in CPU time. One"
        " evaluation solves 13 species under four conditions. Peers run at `rtol=1e-6`, and"
        " thermokin at the loosest tolerance whose error is no larger; the default fit runs at its"
        " defaults. Effective draws are the least over parameters, and ours count the whole fit."
        " Set-up times leave out what a process pays once. For us, with numba's cache warm, that is"
        f" {loading:.1f} s to start Python, import the libraries and load the engine.\n\n"
        f"{harness.table(header, rows)}\n"
    )


if __name__ == "__main__":
    main()
