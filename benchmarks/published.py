"""Time published models beside libRoadRunner; write results/published.md.

    THERMOKIN_SHARED=FOLDER python benchmarks/published.py

The folder holds the curated models, under data/biomodels.
"""

import harness  # isort: skip

import gc
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import roadrunner

import thermokin as tk
from thermokin.engine.runtime import function
from thermokin.engine.solver import solver_for
from thermokin.io.files import read_text
from thermokin.simulation.equations import _equations

DRAWS, POINTS, END, SPREAD, LOOSE = 256, 101, 100, 0.1, 1e-4
ENDS = {"BIOMD0000000527": 5}  # its rate is undefined after day 10


def afresh(work, rounds=3):
    """Return the least CPU time of `work` on a model that has not been seen, and its result."""
    runs = []
    for _ in range(rounds):
        for cache in (solver_for, function, _equations):
            cache.cache_clear()
        gc.collect()
        runs.append(harness.timed(work))
    return min(runs, key=lambda run: run[0])


def peer_model(path, net):
    text = read_text(path)
    if any(len(place) > 1 for place in net.source.places.values()):
        text = roadrunner.RoadRunner.getParamPromotedSBML(text)  # or local ones cannot be set
    return roadrunner.RoadRunner(text)


def peer_run(peer, end):
    try:
        return peer.simulate(0, end, POINTS)
    except RuntimeError:
        return None


def peer_draws(peer, net, draws, end):
    # The quicker reset leaves the parameters and volumes that events and rate rules have changed.
    reset = peer.reset if net.varying.issubset(net.species) else peer.resetAll
    ids = peer.model.getGlobalParameterIds()
    names = [name for name in draws if name in ids]
    positions = np.array([ids.index(name) for name in names], np.int32)
    for row in np.ascontiguousarray(draws[names]):
        reset()
        peer.model.setGlobalParameterValues(positions, row)
        peer_run(peer, end)


def measure(path, net):
    """Return times in seconds, and errors as parts of each curve's largest value."""
    end = ENDS.get(path.name[:15], END)
    times, row = np.linspace(0, end, POINTS), {"species": len(net.species)}
    names = [
        name
        for name, value in net.parameters.items()
        if value > 0 and net.values[name].op == "number" and name not in net.varying
    ]
    factors = np.random.default_rng(0).lognormal(0, SPREAD, (DRAWS, len(names)))
    draws = pd.DataFrame(factors * [net.parameters[name] for name in names], columns=names)

    def ours(**options):
        return tk.simulate(tk.read_model(path), times, workers=1, **options)

    row["one"] = afresh(ours)[0]
    row["peer one"], theirs = afresh(lambda: peer_run(roadrunner.RoadRunner(read_text(path)), end))
    row["loose"] = afresh(lambda: ours(draws=draws, rtol=LOOSE))[0]
    row["many"] = afresh(lambda: ours(draws=draws))[0]
    row["again"] = harness.timed(lambda: tk.simulate(net, times, draws=draws, workers=1))[0]
    loading, peer = afresh(lambda: peer_model(path, net))
    row["peer again"] = min(
        harness.timed(lambda: peer_draws(peer, net, draws, end))[0] for _ in range(2)
    )
    row["peer many"] = loading + row["peer again"]
    if theirs is not None:
        report = [name.strip("[]") for name in theirs.colnames[1:]]
        exact = ours(report=report, rtol=1e-11).values
        sizes = abs(exact).max(axis=0)
        results = {"error": ours(report=report), "loose error": ours(report=report, rtol=LOOSE)}
        for key, values in (results | {"peer error": np.array(theirs)[:, 1:]}).items():
            row[key] = (abs(np.asarray(values) - exact) / (sizes + 1e-12 * sizes.max())).max()
    return row


def summary(table):
    jobs = {
        "reading and one run": ("one", "peer one", "error"),
        f"reading and {DRAWS} draws": ("many", "peer many", "error"),
        f"the same at `rtol={LOOSE:g}`": ("loose", "peer many", "loose error"),
        f"{DRAWS} further draws": ("again", "peer again", "error"),
    }
    rows = []
    for job, (ours, theirs, error) in jobs.items():
        ratio = table[theirs] / table[ours]
        times = (f"{1e3 * table[key].median():.0f} ms" for key in (ours, theirs))
        errors = (f"{table[key].median():.0e}" for key in (error, "peer error"))
        rows.append(
            [
                job,
                *times,
                f"**{ratio.median():.1f}×**",
                f"{ratio.min():.1f}× to {ratio.max():.1f}×",
                *errors,
            ]
        )
    header = ["Work", "thermokin", "libRoadRunner", "speed-up", "range", "our error", "its error"]
    return harness.table(header, rows)


def worst(table, count=5):
    one, many = table["peer one"] / table["one"], table["peer many"] / table["many"]
    rows = [
        [name, int(table["species"][name]), f"{one[name]:.1f}×", f"{many[name]:.1f}×"]
        for name in many.nsmallest(count).index.union(one.nsmallest(count).index, sort=False)
    ]
    return harness.table(
        ["Model", "species", "reading and one run", f"reading and {DRAWS} draws"], rows
    )


def audits(folder):
    rows = []
    for name in (
        "biomodels/BIOMD0000000019.xml",
        "networks/egfr_net.net",
        "networks/fceri_gamma2.net",
    ):
        script = "import sys, thermokin as tk; r = tk.audit(tk.read_model(sys.argv[1]));"
        script += "print(len(r.reactions), len(r.cycles))"
        command = [sys.executable, "-c", script, folder / name]
        seconds, output = harness.timed(lambda command=command: subprocess.check_output(command))
        rows.append([Path(name).name, *(f"{int(n):,}" for n in output.split()), f"{seconds:.1f} s"])
    return harness.table(["Model", "reactions", "cycles", "CPU time"], rows)


def main():
    if "THERMOKIN_SHARED" not in os.environ:
        sys.exit("Set THERMOKIN_SHARED to the folder that holds data/biomodels.")
    folder = Path(os.environ["THERMOKIN_SHARED"], "data")
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    roadrunner.Config.setValue(roadrunner.Config.LOADSBMLOPTIONS_RECOMPILE, True)
    nets = ((path, tk.read_model(path)) for path in sorted(folder.glob("biomodels/*.xml*")))
    table = pd.DataFrame({p.name[:15]: measure(p, net) for p, net in nets if not net.unsupported}).T
    peer = version("libroadrunner")
    parts = [
        "# Published models",
        f"Measured by `python benchmarks/published.py` on one core ({harness.hardware()}).",
        "## Simulation",
        f"Medians over {len(table)} curated BioModels, beside libRoadRunner {peer}, both at their"
        f" default tolerances, with {POINTS} outputs up to time {END}. Reading includes all set-up"
        " for a model that the process has not seen, but not imports. A draw moves every parameter"
        f" by about {SPREAD:.0%}; libRoadRunner gets each as one array. An error is the largest in"
        " a run, as a part of that curve's largest value.",
        summary(table),
        "The models with the least speed-up, for either job:",
        worst(table),
        "## Audit",
        "Starting Python, importing, reading and auditing.",
        audits(folder),
    ]
    (harness.RESULTS / "published.md").write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
