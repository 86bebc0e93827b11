"""Time large models, waits and threads; write results/large.md.

    THERMOKIN_SHARED=FOLDER python benchmarks/large.py [SECTION ...]

The folder holds data/networks/egfr_net.net, and peers/ode_peers.py, which defines the network of
130 species. Sections that are not named keep their figures.
"""

import harness  # isort: skip

import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from numba.core.codegen import get_host_cpu_features

import thermokin as tk
from thermokin.io.sbml_export import to_sbml

TIMES = np.geomspace(1e-3, 1, 7)
LADDER = np.geomspace(1e-2, 1e-8, 37)
COMMAND = "import sys; from thermokin.cli.main import main; sys.exit(main())"
FIRST_RESULT = """
import sys, time, thermokin as tk
tk.simulate(tk.examples.model("egf_erk"), [1])
began = time.process_time()
tk.simulate(tk.read_model(sys.argv[1]), [float(sys.argv[2])])
print(time.process_time() - began)
"""


def shared(path):
    if "THERMOKIN_SHARED" not in os.environ:
        sys.exit("Set THERMOKIN_SHARED to the folder that holds data/ and peers/.")
    return Path(os.environ["THERMOKIN_SHARED"], path)


@cache
def complexes():
    """Return the network of 130 species and 200 reversible reactions, and its four conditions."""
    reactions, logs, start = runpy.run_path(shared("peers/ode_peers.py"))["large_network"]()
    lines = [
        f"X{a} + X{b} <-> X{c} ; k{2 * j}, k{2 * j + 1}" for j, (a, b, c) in enumerate(reactions)
    ]
    lines += [f"k{j} = {k}" for j, k in enumerate(np.exp(logs))]
    lines += [f"X{i} = {x}" for i, x in enumerate(start)]
    changes = {f"c{i}": {f"X{i}": start[i] * f} for i, f in [(0, 100), (1, 0.01), (3, 0.01)]}
    return tk.parse_reactions("\n".join(lines)), {"control": {}} | changes


def draws_of(net, count):
    """Return all parameters, with each rate constant moved by about 30 %."""
    own = pd.Series(dict(net.parameters))
    spread = 0.3 * own.index.str.startswith("k")
    factors = np.exp(np.random.default_rng(0).normal(size=(count, len(own))) * spread)
    return pd.DataFrame(factors * own.to_numpy(), columns=own.index)


def python(script, *words, **environment):
    """Return the seconds on the clock and on the processor that a fresh Python takes."""
    command = [sys.executable, "-c", script, *map(str, words)]
    began = time.perf_counter()
    run = partial(subprocess.check_output, command, env=os.environ | environment)
    seconds, output = harness.timed(run)
    return time.perf_counter() - began, seconds, output


def race(net, conditions, times, makers, tolerances, error_of, trials=8):
    """Return a table of each peer beside us, at our loosest tolerance that is as accurate."""
    draws = draws_of(net, 4 * trials)
    ours = partial(tk.simulate, net, times, conditions, workers=1)
    exact, rows = ours(draws[:trials], rtol=1e-10).values, []
    our_error = cache(lambda rtol: error_of(ours(draws[:trials], rtol=rtol).values, exact))
    our_time = cache(lambda rtol: harness.best(lambda: ours(draws, rtol=rtol), 0) / len(draws))
    points = np.ascontiguousarray(draws[:trials])
    for name, make in makers.items():
        for tolerance in tolerances:
            solve = make(tolerance)
            solve(points[0])
            runs = [harness.timed(lambda s=solve: [s(k) for k in points]) for _ in range(2)]
            theirs = min(seconds for seconds, _ in runs) / trials
            with np.errstate(invalid="ignore"):
                error = np.nan_to_num(error_of(np.array(runs[0][1]), exact), nan=np.inf)
            rtol = next(rtol for rtol in LADDER if our_error(rtol) <= error)
            peer = [name, f"{tolerance:.0e}", f"{1e3 * theirs:.1f} ms", f"{error:.0e}"]
            own = [f"{rtol:.1e}", f"{1e3 * our_time(rtol):.1f} ms", f"{our_error(rtol):.0e}"]
            rows.append([*peer, *own, f"**{theirs / our_time(rtol):.1f}×**"])
    header = ["Peer", "its rtol", "its time", "its error", "our rtol", "our time", "our error"]
    return harness.table([*header, "speed-up"], rows)


def amici(net, conditions, times, folder):
    """Compile `net` without derivatives, and return a maker like those of `peers`."""
    import amici.sim.sundials as sundials
    from amici import SbmlImporter

    importer = SbmlImporter(to_sbml(net), from_file=False)
    model = importer.sbml2amici("large", folder, generate_sensitivity_code=False)
    model.set_timepoints(times)
    order = [list(net.parameters).index(name) for name in model.get_free_parameter_ids()]
    assert tuple(model.get_state_ids()) == net.species
    starts = peers.starts(net, conditions).tolist()

    def make(rtol):
        solver = model.create_solver()
        solver.set_relative_tolerance(rtol)
        solver.set_absolute_tolerance(rtol * 1e-3)

        def solve(k):
            model.set_free_parameters(k[order].tolist())
            results = []
            for start in starts:
                model.set_initial_state(start)
                results.append(np.array(sundials.run_simulation(model, solver).x))
            return results

        return solve

    return {"AMICI": make}


def batches():
    net, conditions = complexes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.txt")
        path.write_text(net.source.text)
        ours = min(float(python(FIRST_RESULT, path, 1)[2]) for _ in range(2))
        theirs, makers = harness.timed(lambda: amici(net, conditions, TIMES, Path(folder, "built")))
        for peer in (peers.numbalsoda, peers.diffsol, peers.roadrunner):
            makers |= peer(net, conditions, TIMES)
        table = race(
            net, conditions, TIMES, makers, (1e-3, 1e-6), lambda x, y: abs(np.log(x / y)).max()
        )
    return [
        "130 species and 200 reversible reactions. A time is for one draw of the constants under"
        " four conditions, and an error is the largest in ln x over eight draws. Each peer is set"
        " beside our loosest tolerance that is at least as accurate.",
        table,
        f"Reading, set-up and a first result take {ours:.2f} s, after imports. AMICI's set-up takes"
        f" {theirs:.0f} s, which is **{theirs / ours:.0f}×** as long.",
    ]


def mode():
    net, conditions = complexes()
    data = tk.synthetic_data(net, TIMES, conditions, sigma=0.3, seed=0)
    guess = net.with_values({f"k{j}": np.exp(2.0 if j % 2 else -6.0) for j in range(400)})
    problem = tk.Problem(guess, data, conditions)
    seconds, fit = harness.timed(lambda: tk.fit(problem, "mode", 0, workers=1, progress=False))
    points = np.array([problem.point(dict(values)) for values in (fit.values, net.parameters)])
    found, truth = problem.posterior(points, for_mode=True)
    return [
        f'`tk.fit(problem, "mode")` on the 130 species, with {len(problem.free)} free parameters'
        f" and {len(data):,} measurements, takes **{seconds:.0f} s** and {fit.evaluations:,}"
        " evaluations. It starts from one guess for all forward constants and one for all reverse"
        f" ones, and from random points. The log posterior ends at {found:.2f}; that of the true"
        f" constants is {truth:.2f}."
    ]


def egfr_net():
    path = shared("data/networks/egfr_net.net")
    times = np.linspace(1.2, 120, 100)
    net, conditions = tk.read_model(path), {"control": {}}
    _, whole, output = min(python(FIRST_RESULT, path, 120) for _ in range(2))
    loading, makers = harness.timed(lambda: peers.roadrunner(net, conditions, times))

    def error_of(x, exact):
        return (abs(x - exact) / (exact.max(axis=2, keepdims=True) + 1e-12 * exact.max())).max()

    return [
        f"{len(net.species)} species and {len(net.reactions):,} reactions. Reading, set-up and a"
        f" first result take {float(output):.1f} s, or **{whole:.1f} s** with starting Python and"
        f" imports. Writing it as SBML and loading that in libRoadRunner take {loading:.1f} s.",
        "A time is for one draw, with 100 outputs up to time 120. An error is the largest over four"
        " draws, as a part of that curve's largest value.",
        race(net, conditions, times, makers, (1e-3, 1e-6), error_of, trials=4),
    ]


def waits():
    runs = {
        "`python`, doing nothing": min(python("") for _ in range(5)),
        "`import thermokin`": min(python("import thermokin") for _ in range(5)),
        "`thermokin --help`": min(python(COMMAND, "--help") for _ in range(5)),
    }
    with tempfile.TemporaryDirectory() as folder:
        demo = partial(python, COMMAND, "demo", NUMBA_CACHE_DIR=folder)
        runs["`thermokin demo`, with nothing compiled"] = demo()
        runs["`thermokin demo`, afterwards"] = min(demo() for _ in range(2))
    rows = [[name, f"{clock:.2f} s", f"{cpu:.2f} s"] for name, (clock, cpu, _) in runs.items()]
    return ["Each in a new process.", harness.table(["Command", "on the clock", "CPU time"], rows)]


def jobs():
    small = tk.examples.model("egf_erk")
    few = tk.examples.EGF_ERK_CONDITIONS
    problem = tk.Problem(small, tk.synthetic_data(small, TIMES, few, seed=0), few)
    (large, conditions), gene = complexes(), tk.examples.model("gene")
    return {
        "8,192 draws of EGF/ERK": partial(tk.simulate, small, TIMES, few, draws_of(small, 8192)),
        "64 draws of 130 species": partial(
            tk.simulate, large, TIMES, conditions, draws_of(large, 64)
        ),
        "20,000 exact runs of the gene": partial(tk.gillespie, gene, [100], 20_000, 0),
        "128 starts on EGF/ERK": partial(tk.fit, problem, "mode", 0, starts=128, progress=False),
    }


def threads():
    rows = []
    for name, job in jobs().items():
        seconds = {1: [], 2: []}
        for workers in (1, 2) * 15:
            began = time.perf_counter()
            job(workers=workers)
            seconds[workers].append(time.perf_counter() - began)
        one, two = map(np.array, seconds.values())
        medians = [f"{np.median(times):.2f} s" for times in (one, two)]
        rows.append([name, *medians, f"**{np.median(one / two):.2f}×**"])
    return [
        "Medians on the clock over 15 pairs of runs. The speed-up is taken within each pair.",
        harness.table(["Work", "`workers=1`", "`workers=2`", "speed-up"], rows),
    ]


def widths():
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import large\n"
    script += "for job in large.jobs().values(): print(large.harness.best(lambda: job(workers=1)))"
    narrow = re.sub(r"\+(?=avx512|avx10)", "-", get_host_cpu_features())
    settings = [{}, {"NUMBA_CPU_FEATURES": narrow}]
    runs = [[python(script, **setting)[2].split() for setting in settings] for _ in range(4)]
    on, off = np.array(runs).astype(float).min(axis=0)
    rows = [
        [name, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.1f}×"]
        for name, a, b in zip(jobs(), on, off, strict=True)
    ]
    return [
        "The same processor, with `-avx512f` and its kin in `NUMBA_CPU_FEATURES`.",
        harness.table(["Work", "as it is", "with AVX2 only", "slower by"], rows),
    ]


SECTIONS = {
    "Batches": batches,
    "Posterior mode": mode,
    "egfr_net": egfr_net,
    "Waits": waits,
    "Two threads": threads,
    "Without AVX-512": widths,
}


def main():
    page = harness.RESULTS / "large.md"
    opening = (
        "# Large models, waits and threads\n\nMeasured by `python benchmarks/large.py`"
        f" ({harness.hardware()}). Times are CPU time on one core, unless they say otherwise.\n\n"
    )
    for title, section in SECTIONS.items():
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            text = "\n\n".join(section())
            print(text, flush=True)
            parts = re.split(
                r"^## (.*)\n", page.read_text("utf-8") if page.exists() else "", flags=re.M
            )
            found = dict(zip(parts[1::2], parts[2::2], strict=True)) | {title: text}
            body = [f"## {name}\n\n{found[name].strip()}\n" for name in SECTIONS if name in found]
            page.write_text(opening + "\n".join(body), "utf-8")


if __name__ == "__main__":
    main()
