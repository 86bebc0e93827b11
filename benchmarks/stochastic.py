"""Time exact simulation and graph decomposition beside other tools; write results/stochastic.md.

    THERMOKIN_SHARED=FOLDER python benchmarks/stochastic.py

The folder holds the public networks, under data/networks. Without it the graphs are left out.
"""

import harness  # isort: skip

import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import networkx as nx
import numpy as np

import thermokin as tk
from thermokin import examples
from thermokin.model.channels import channels

POINTS, ROUNDS = 101, 5


def sparse_network():
    """Return 750 isomerisations and 750 exchanges among 1,000 species, with random constants."""
    rng = np.random.default_rng(1)
    lines = [f"S{i} = 100" for i in range(1000)]
    for i in range(1500):
        order = 1 + i % 2
        offsets = [0, *rng.choice(np.arange(1, 1000), 2 * order - 1, replace=False)]
        names = [f"S{(i + offset) % 1000}" for offset in offsets]
        kf, kr = 10 ** rng.uniform(-1, 1, 2) / 100 ** (order - 1)
        lines.append(f"{' + '.join(names[:order])} <-> {' + '.join(names[order:])} ; {kf}, {kr}")
    return tk.parse_reactions("\n".join(lines))


def mass_action(net):
    """List each one-way reaction as (constant, reactants, products), a name to a molecule."""

    def spelled(side):
        return [name for name, count in side for _ in range(int(count.value))]

    return [
        (net.parameters[c.constant.name], spelled(c.reactants), spelled(c.products))
        for c in channels(net)
    ]


# Each peer is set up once, and gives a function from (runs, seed) to the final counts.


def rebop_core(net, until, sparse):
    import rebop

    system = rebop.Gillespie()
    for reaction in mass_action(net):
        system.add_reaction(*reaction)
    core = system.gillespie  # the compiled part, without the cost of labelling its result
    core.set_init({name: int(count) for name, count in net.initial.items()})

    def simulate(runs, seed):
        options = {"params": {}, "sparse": sparse, "var_names": None}
        ends = (core.run(until, POINTS - 1, seed=seed * runs + i, **options) for i in range(runs))
        return [[series[name][-1] for name in net.species] for _, series in ends]

    return simulate


def bngsim(net, until):
    import bngsim

    number = {name: str(i) for i, name in enumerate(net.species, 1)}
    reactions = list(enumerate(mass_action(net), 1))
    blocks = {
        "parameters": [f"{j} k{j} {k!r}" for j, (k, *_) in reactions],
        "species": [f"{i} {name}() {net.initial[name]:.0f}" for name, i in number.items()],
        "reactions": [
            f"{j} {' '.join(','.join(map(number.get, side)) or '0' for side in sides)} k{j}"
            for j, (_, *sides) in reactions
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.net")
        parts = ([f"begin {name}", *lines, f"end {name}"] for name, lines in blocks.items())
        path.write_text("".join(f"{line}\n" for part in parts for line in part))
        simulator = bngsim.Simulator(bngsim.Model.from_net(str(path)), method="ssa")

    def simulate(runs, seed):
        results = simulator.run_replicates(runs, (0, until), POINTS, seed=seed * runs + 1)
        return [np.asarray(result.species)[-1] for result in results]

    return simulate


def race(net, until, runs, calls, peers):
    """Return the median events per second of thermokin and then of each peer, taking turns."""
    times = np.linspace(0, until, POINTS)
    reference = tk.gillespie(net, times, max(16, 5 * runs * calls), seed=0, workers=1)
    mean_events = reference.attrs["events"] / len(reference)
    final = reference.values[:, -1]
    speeds = []
    for turn in range(1, ROUNDS + 1):
        seeds = range(turn * calls, (turn + 1) * calls)
        seconds, results = harness.timed(
            lambda seeds=seeds: [tk.gillespie(net, times, runs, s, workers=1) for s in seeds]
        )
        speeds.append([sum(result.attrs["events"] for result in results) / seconds])
        for peer in peers:
            seconds, ends = harness.timed(lambda p=peer, seeds=seeds: [p(runs, s) for s in seeds])
            speeds[-1].append(mean_events * runs * calls / seconds)
            # A peer that simulated another model would prove nothing.
            ends = np.concatenate(ends)
            error = (final.std(0) + 1) * np.sqrt(1 / len(ends) + 1 / len(final))
            assert (abs(ends.mean(0) - final.mean(0)) < 8 * error).all()
    return np.median(speeds, axis=0)


def simulation_table():
    gene, binding = examples.model("gene"), examples.model("egf_erk")
    rows = []
    for name, net, until, runs, calls in [
        ("gene, 200 runs", gene, 1000, 200, 1),
        ("EGF/ERK (13 species), 64 runs", binding, 1, 64, 1),
        ("gene, one run", gene, 1000, 1, 40),
        ("EGF/ERK, one run", binding, 1, 1, 40),
        ("1,000 species, 2 runs", sparse_network(), 1, 2, 1),
    ]:
        forms = [True] if len(net.species) > 100 else [False, True]
        peers = [bngsim(net, until), *(rebop_core(net, until, sparse) for sparse in forms)]
        ours, by_bngsim, *by_rebop = race(net, until, runs, calls, peers)
        speeds = [f"{speed / 1e6:.3g}" for speed in (ours, max(by_rebop), by_bngsim)]
        rows.append([name, *speeds, f"{ours / max(by_rebop):.1f}×", f"{ours / by_bngsim:.1f}×"])
        print(*rows[-1], sep="  ", flush=True)
    peers = [f"{name} {version(name)}" for name in ("rebop", "bngsim")]
    return harness.table(["Work", "thermokin", *peers, "against rebop", "against bngsim"], rows)


def decompose(path, with_peer):
    """Return a row of the table for one network. It runs in a process of its own."""
    modularize = tk.modularize
    reading, net = harness.timed(lambda: tk.read_model(path))
    seconds, valid = harness.timed(lambda: modularize(net).valid)
    assert valid
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    row = [f"{len(net.species):,} species, {len(net.reactions):,} reactions"]
    row += [f"{reading:.2f} s", f"{seconds:.2f} s", f"{megabytes:.0f} MB"]
    if not with_peer:
        return [*row, "not run", ""]
    graph = tk.undirected_kig(net)
    graph.add_edges_from(modularize(net).added_edges)
    peer, _ = harness.timed(lambda: nx.complete_to_chordal_graph(graph))
    return [*row, f"{peer:.1f} s", f"{peer / seconds:.0f}×"]


def graph_table(folder):
    rows = []
    for file, with_peer in [("BIOMD0000001095.xml.gz", True), ("fceri_gamma2.net", False)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(decompose, folder / file, with_peer).result())
        print(*rows[-1], sep="  ", flush=True)
    peer = f"networkx {version('networkx')}"
    header = ["Network", "reading", "modularize", "peak memory", peer, "against networkx"]
    return harness.table(header, rows)


def main():
    graphs = []
    if shared := os.environ.get("THERMOKIN_SHARED"):  # first: a child starts with our peak memory
        graphs = [
            "## Prime decomposition",
            "CPU time of a first call. `modularize` builds the graph, decomposes it and checks the"
            " result. networkx only triangulates that graph.",
            graph_table(Path(shared, "data", "networks")),
        ]
    parts = [
        "# Stochastic models",
        f"Measured by `python benchmarks/stochastic.py` on one core ({harness.hardware()}).",
        "## Exact simulation",
        f"Millions of reactions per CPU second, reporting every species at {POINTS} times: the"
        f" median of {ROUNDS} rounds, after a call that compiles. thermokin is timed through"
        " `gillespie`. rebop is its compiled core, in the faster of its dense and sparse forms (for"
        " 1,000 species, the sparse one).",
        simulation_table(),
        *graphs,
    ]
    (harness.RESULTS / "stochastic.md").write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
