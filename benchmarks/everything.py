"""Time the public functions and commands at three sizes; write results/everything.md.

    python benchmarks/everything.py [WORD ...]

With words, only the jobs whose names hold one are timed, and nothing is written.
"""

import harness  # isort: skip

import contextlib
import gc
import io
import math
import resource
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from multiprocessing import get_context

import numpy as np
import pandas as pd

import thermokin as tk
from thermokin.cli.main import main as run_command

SIZES, WARM_UP = (0.2, 1, 10), 0.1
TIMES, ONE = np.linspace(0, 10, 101), {"workers": 1}
CONDITIONS = tk.examples.EGF_ERK_CONDITIONS


class Ladder:
    """A receptor with 30 × `size` conformations, each of which binds a ligand."""

    def __init__(self, size):
        n, rng = round(30 * size), np.random.default_rng(0)
        steps = [f"R{i} + L <-> B{i}" for i in range(n)]
        steps += [f"{form}{i} <-> {form}{i + 1}" for form in "RB" for i in range(n - 1)]
        lines = [f"{step} ; {rng.lognormal():.3f}, {rng.lognormal():.3f}" for step in steps]
        self.text = "\n".join([*lines, "R0 = 100", "L = 100"])
        self.net = tk.parse_reactions(self.text)

    @cached_property
    def balanced(self):
        return tk.repair(self.net)

    @cached_property
    def draws(self):
        return pd.DataFrame({"L": np.linspace(50, 150, 64)})

    @cached_property
    def graph(self):
        return tk.kig(self.net)

    @cached_property
    def modules(self):
        return tk.modularize(self.net)

    @cached_property
    def runs(self):
        return tk.gillespie(self.net, TIMES, 64, 0, ["L", "R0", "B0"], **ONE)

    @cached_property
    def file(self):
        tk.write_sbml(self.net, "model.xml")
        return "model.xml"


class Study:
    """EGF/ERK, measured at 10 × `size` times, and a table of 100 × `size` related rows."""

    def __init__(self, size):
        self.net = tk.examples.model("egf_erk")
        self.times = np.geomspace(1e-3, 1, 1 + round(10 * size))
        self.data = tk.synthetic_data(self.net, self.times, CONDITIONS, seed=0)
        a, b, c = np.random.default_rng(0).lognormal(size=(3, 20 + round(100 * size)))
        self.table = pd.DataFrame({"a": a, "b": b, "c": c, "ab": a * b})

    @cached_property
    def problem(self):
        return tk.Problem(self.net, self.data, CONDITIONS)

    @cached_property
    def fit(self):
        return tk.fit(self.problem, "mode", 0, starts=4, progress=False, **ONE)

    @cached_property
    def saved(self):
        self.fit.save("saved.fit")
        return "saved.fit"

    @cached_property
    def petab(self):
        return tk.write_petab(self.problem, f"petab{len(self.times)}")

    @cached_property
    def files(self):
        self.data.to_csv("data.csv", index=False)
        table = pd.DataFrame(CONDITIONS).T.reindex(CONDITIONS).rename_axis("condition")
        table.to_csv("conditions.csv")
        tk.write_sbml(self.net, "egf.xml")
        return "egf.xml", "data.csv", "--conditions", "conditions.csv"


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        assert run_command(words) < 2


# The names of a job's arguments are the attributes that it needs. Making those is not timed.
ON_LADDERS = {
    "parse_reactions": lambda text: tk.parse_reactions(text),
    "reaction_list": lambda net: tk.reaction_list(net),
    "write_sbml": lambda net: tk.write_sbml(net, "out.xml"),
    "read_model": lambda file: tk.read_model(file),
    "stoichiometry": lambda net: tk.stoichiometry(net),
    "conservation_laws": lambda net: tk.conservation_laws(net),
    "cycles": lambda net: tk.cycles(net),
    "constraints": lambda net: tk.constraints(net),
    "audit": lambda net: tk.audit(net).cycles,
    "repair": lambda net: tk.repair(net),
    "changed_values": lambda net, balanced: tk.changed_values(net, balanced),
    "simulate": lambda net: tk.simulate(net, TIMES),
    "simulate, 64 draws": lambda net, draws: tk.simulate(net, TIMES, draws=draws, **ONE),
    "steady_state": lambda net: tk.steady_state(net),
    "equilibrium": lambda balanced: tk.equilibrium(balanced),
    "energetics": lambda net: tk.energetics(net, TIMES),
    "dynamics_errors": lambda net, balanced: tk.dynamics_errors(balanced, net, 10),
    "gillespie": lambda net: tk.gillespie(net, TIMES, 64, 0, **ONE),
    "gillespie_moments": lambda net: tk.gillespie_moments(net, TIMES, 64, 0, **ONE),
    "sample_paths": lambda net: tk.sample_paths(net, 10, 8, 0, **ONE),
    "kig": lambda net: tk.kig(net),
    "undirected_kig": lambda net: tk.undirected_kig(net),
    "independent": lambda net: tk.independent(net, ["R0"], ["R2"], ["R1", "B1", "L"]),
    "modularize": lambda net: tk.modularize(net),
    "write_graphml": lambda modules: tk.write_graphml(modules, "out.graphml"),
    "plot_network": lambda net: tk.plot_network(net),
    "plot_kig": lambda graph: tk.plot_kig(graph),
    "plot_modules": lambda modules: tk.plot_modules(modules),
    "plot_ensemble": lambda runs: tk.plot_ensemble(runs),
    "Problem, by model": lambda balanced: tk.Problem(
        balanced, pd.DataFrame({"time": [1, 2], "observable": "L", "value": [20, 10]})
    ),
    "thermokin audit": lambda file: command("audit", file),
    "thermokin repair": lambda file: command("repair", file, "-o", "out.xml"),
    "thermokin simulate": lambda file: command("simulate", file, "--until", "10"),
    "thermokin modules": lambda file: command("modules", file),
}
ON_STUDIES = {
    "synthetic_data": lambda net, times: tk.synthetic_data(net, times, CONDITIONS, seed=0),
    "read_data": lambda files: tk.read_data(files[1]),
    "Problem, by data": lambda net, data: tk.Problem(net, data, CONDITIONS),
    "write_petab": lambda problem: tk.write_petab(problem, tempfile.mkdtemp(dir=".")),
    "read_petab": lambda petab: tk.read_petab(petab),
    "fit, the mode": lambda problem: tk.fit(problem, "mode", 0, progress=False, **ONE),
    "fit": lambda problem: tk.fit(problem, seed=0, progress=False, **ONE),
    "Fit.summary": lambda fit: fit.summary(),
    "Fit.plot": lambda fit: fit.plot(),
    "Fit.save": lambda fit: fit.save("out.fit"),
    "load": lambda saved: tk.load(saved),
    "profile": lambda problem: tk.profile(problem, ["k1"], 0, **ONE),
    "identifiability": lambda problem: tk.identifiability(problem, 0, **ONE),
    "suggest_design": lambda net, times: tk.suggest_design(net, CONDITIONS, times, 4, 2, **ONE),
    "evaluate_design": lambda net, times: tk.evaluate_design(net, CONDITIONS, times, **ONE),
    "ace": lambda table: tk.ace(table[["a", "b"]], table["ab"]),
    "mota": lambda table: tk.mota(table, 0, **ONE),
    "thermokin fit": lambda files: command("fit", *files, "--seed", "0", "--workers", "1"),
    "thermokin identify": lambda files: command(
        "identify", *files, "--seed", "0", "--workers", "1"
    ),
}


def megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(name):
    """Return the seconds of a job at each size, and how far it raised the peak of memory."""
    job, seconds, growth = (ON_LADDERS | ON_STUDIES)[name], [], 0
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size in (WARM_UP, *SIZES):
            inputs = (Ladder if name in ON_LADDERS else Study)(size)
            wanted = job.__code__.co_varnames[: job.__code__.co_argcount]
            given = [getattr(inputs, attribute) for attribute in wanted]
            gc.collect()  # or a collection that the set-up has earned falls on the job
            before = megabytes()
            try:
                seconds.append(harness.timed(lambda given=given: job(*given))[0])
            except tk.ThermokinError as error:
                return seconds[1:], f"refused: {error}"
            growth += (megabytes() - before) * (size != WARM_UP)
    return seconds[1:], growth


def row(name):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:  # so that no job warms another
        seconds, memory = pool.submit(measure, name).result()
    times = [f"{1e3 * s:,.0f}" if s > 0.01 else f"{1e3 * s:.1f}" for s in seconds]
    if isinstance(memory, str):
        return [name, *times, memory, *[""] * (4 - len(times))]
    power = math.log10(seconds[2] / seconds[1])
    return [name, *times, f"{power:.1f}", f"{memory:.0f}"]


def table(jobs):
    rows = []
    for name in jobs:
        if any(word in name for word in sys.argv[1:] or [""]):
            rows.append(row(name))
            print(*rows[-1], sep="\t", flush=True)
    return harness.table(["Job", "small", "usual", "tenfold", "growth", "memory, MB"], rows)


def main():
    Study(WARM_UP).fit.plot()  # loads the libraries and the compiled code, once for all jobs
    parts = [
        "# Every function at three sizes",
        f"Measured by `python benchmarks/everything.py` on one core ({harness.hardware()}). A time"
        " is in milliseconds of CPU, for one call on input that the process has not seen, after"
        " imports. Growth is the power of the size that the time follows from usual to tenfold: 1"
        " is linear. Memory is how far the calls raised the peak of the process.",
        "## By the size of the model",
        "A receptor whose conformations each bind a ligand: 16, 88 and 898 reversible reactions.",
        table(ON_LADDERS),
        "## By the size of the data",
        "EGF/ERK under four conditions at 3, 11 and 101 times, which is 156, 572 and 5,252"
        " measurements. `ace` and `mota` get 40, 120 and 1,020 rows.",
        table(ON_STUDIES),
    ]
    if not sys.argv[1:]:
        (harness.RESULTS / "everything.md").write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
