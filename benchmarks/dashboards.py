"""Time the kernel's answer to one move of a control, up to the message for the browser."""

import harness  # isort: skip
import statistics

import numpy as np

import thermokin as tk


def median_ms(move, values, settle=lambda: None):
    """Return the median and the greatest CPU time of `move` over `values`, after the first."""
    times = []
    for value in values:
        times.append(1000 * harness.timed(lambda value=value: move(value))[0])
        settle()
    return [f"{statistics.median(times[1:]):.0f}", f"{max(times[1:]):.0f}"]


def slide(board, slider):
    def move(value):
        slider.value = value
        assert not board.error, board.error

    return move


def branched(species):
    """Return a network of conversions along a random tree, with a binding for every tenth."""
    rng = np.random.default_rng(0)
    lines = [f"X{rng.integers(max(i - 20, 0), i)} <-> X{i}" for i in range(1, species)]
    lines += [f"X{i - 7} + X{i - 3} -> X{i}" for i in range(10, species, 10)]
    return tk.parse_reactions("\n".join(lines))


def merges(board):
    return median_ms(
        lambda edge: board.merge(*edge), board.modules.junctions.edges[:13], board.undo
    )


def measure():
    examples, conditions = tk.examples, tk.examples.EGF_ERK_CONDITIONS
    net = examples.model("egf_erk")
    published = examples.egf_erk_as_published()
    constants = np.geomspace(1e-4, 1e-2, 21)

    board = tk.SimulationDashboard(net).set(runs=0).wait()
    move = slide(board, board.sliders["k1"])
    yield "Simulation, EGF/ERK: a constant", *median_ms(move, constants)
    board.set(runs=4).wait()
    yield (
        "The same, until four stochastic runs have followed",
        *median_ms(lambda k: (move(k), board.wait()), constants),
    )

    assert board.runs is not None, board.error

    data = tk.synthetic_data(net, examples.EGF_ERK_TIMES, conditions, seed=0)
    board = tk.PriorsDashboard(tk.Problem(published, data, conditions))
    yield (
        "Priors, EGF/ERK: κ₀, with the refit",
        *median_ms(slide(board, board.controls["kappa0"]), np.linspace(-3, -9, 21)),
    )

    board = tk.CyclesDashboard(published)
    yield "Cycles, EGF/ERK: a constant", *median_ms(slide(board, board.sliders["k1"]), constants)
    board = tk.DesignDashboard(net, conditions, examples.EGF_ERK_TIMES)
    yield (
        "Design, EGF/ERK: a sampling time",
        *median_ms(slide(board, board.controls["t1"]), constants),
    )

    board = tk.ModulesDashboard(examples.model("red_cell"), "clique", as_written=True)
    yield "Modules, red cell: a merge", *merges(board)
    large = branched(800)
    seconds, board = harness.timed(lambda: tk.ModulesDashboard(large))
    yield f"Modules, 800 species in {len(board.modules)} modules: a merge", *merges(board)
    yield "The same: opening, once", f"{1000 * seconds:.0f}", ""


if __name__ == "__main__":
    table = harness.table(["Move", "Median (ms)", "Slowest (ms)"], list(measure()))
    report = (
        f"# Dashboards\n\n`python benchmarks/dashboards.py`, on {harness.hardware()}.\n\n"
        "CPU time in the kernel, over all threads, from a control's change to the finished\n"
        f"message for the browser. Drawing in the browser is not counted.\n\n{table}\n"
    )
    (harness.RESULTS / "dashboards.md").write_text(report, encoding="utf-8")
    print(report)
