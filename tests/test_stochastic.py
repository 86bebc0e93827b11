"""Exact stochastic simulation, against the DSMTS, closed forms and the master equation."""

import ctypes
import math
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

import thermokin as tk
from thermokin.engine import random, ssa
from thermokin.engine.runtime import new_memory
from thermokin.model.formulas import parse_formula
from thermokin.model.network import Event, Species
from thermokin.simulation import stochastic

methods = pytest.mark.parametrize("method", ["direct", "tree"])
GENE = """
g -> g + R ; 0.01
R -> R + P ; 10
2 P <-> P2 ; 0.5, 1
g + P2 <-> gP2 ; 1, 10
R -> ; 0.1
P -> ; 0.01
g = 10
"""


def with_events(text, *events, **options):
    made = [
        Event(f"e{i}", parse_formula(when), tuple((n, parse_formula(v)) for n, v in do.items()))
        for i, (when, do) in enumerate(events)
    ]
    return replace(tk.parse_reactions(text), events=tuple(replace(e, **options) for e in made))


def assert_distribution(sample, pmf):
    """Test whole numbers against `pmf` by chi-square, with the rare values pooled."""
    sample, pmf = np.asarray(sample).ravel().astype(int), np.asarray(pmf)
    assert sample.min() >= 0
    observed = np.bincount(sample, minlength=len(pmf))[: len(pmf)]
    common = pmf * len(sample) >= 5
    observed = np.append(observed[common], len(sample) - observed[common].sum())
    expected = np.append(pmf[common], max(1 - pmf[common].sum(), 1e-9)) * len(sample)
    assert stats.chi2.sf(((observed - expected) ** 2 / expected).sum(), common.sum()) > 1e-4


def test_the_generator_and_its_logarithm_match_numpy():
    memory = new_memory(np.zeros(16), 8)
    sources = [np.random.SFC64(seed) for seed in range(8)]
    states = [source.state["state"]["state"] for source in sources]
    memory.view(np.uint64)[random.STREAM : random.STREAM + 4] = np.transpose(states)
    draw = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(random.generator(8)[1])
    drawn = []
    for _ in range(20_000):
        draw(memory.ctypes.data, 0)
        drawn.append(memory[[random.UNIFORM, random.EXPONENTIAL]])
    uniform = (np.transpose([source.random_raw(40_000) >> 12 for source in sources]) + 0.5) / 2**52
    assert np.array_equal(np.array(drawn)[:, 0], uniform[::2])
    np.testing.assert_allclose(np.array(drawn)[:, 1], -np.log(uniform[1::2]), rtol=2e-15)


def dsmts_misses(folder, seed, method):
    """Count the Z and Y statistics outside the suite's ranges, for each variable."""
    expected = pd.read_csv(next(folder.glob("*results.csv")), index_col=0)
    names = [column.removesuffix("-mean") for column in expected if column.endswith("-mean")]
    net, n = tk.read_model(next(folder.glob("*.xml"))), 10_000
    runs = tk.gillespie(net, expected.index, n, seed, names, method=method).to_numpy()
    mu, sigma = (expected[[f"{x}-{kind}" for x in names]].to_numpy() for kind in ("mean", "sd"))
    assert (runs[:, sigma == 0] == mu[sigma == 0]).all()
    deviation = (runs - mu)[:, sigma > 0] / sigma[sigma > 0]
    z = math.sqrt(n) * deviation.mean(0)
    y = math.sqrt(n / 2) * ((deviation**2).mean(0) - 1)
    return (abs(z) > 3).sum() + (abs(y) > 5).sum() * (folder.name != "00003")


@pytest.mark.parametrize("case", range(1, 40, 2))
@methods
def test_dsmts(shared, case, method, full_study):
    if method == "tree" and case in (5, 23) and not full_study:
        pytest.skip("a billion reactions; the full study runs them")
    folder = shared / f"data/sbml-stochastic/{case:05}"
    # The suite's rule: one miss is normal, and more call for a repeat with another seed.
    assert any(dsmts_misses(folder, seed, method) <= 1 for seed in (1, 2))


@methods
def test_dsmts_3_has_the_exact_birth_and_death_distribution(shared, method):
    net = tk.read_model(shared / "data/sbml-stochastic/00003/00003-sbml-l3v2.xml")
    birth, death, times = net.parameters["Lambda"], net.parameters["Mu"], [1, 10, 30, 50]
    runs = tk.gillespie(net, times, 10_000, seed=1, method=method)
    for t in times:
        # Each founder's line is extinct, or else geometric (Kendall 1948).
        growth = math.exp((birth - death) * t)
        extinct, ratio = np.array([death, birth]) * (growth - 1) / (birth * growth - death)
        line = np.append(extinct, (1 - extinct) * (1 - ratio) * ratio ** np.arange(2047))
        assert_distribution(runs.sel(time=t), np.fft.irfft(np.fft.rfft(line) ** 100))


@methods
@pytest.mark.parametrize(("volume", "wait"), [(1, 0.5), (4, 2)])
def test_two_molecules_pair_after_an_exponential_wait(method, volume, wait):
    net = tk.parse_reactions(f"2 A -> B ; 1 \n A = {2 / volume}")
    times = np.array([0.1, 0.5, 2])
    paired = tk.gillespie(net, times, 20_000, 1, "B", volume, method=method).mean("run")
    assert paired.values.ravel() == pytest.approx(1 - np.exp(-times / wait), abs=0.012)


@methods
@pytest.mark.parametrize(
    "reaction", ["A <-> B ; 1, 1", "A <-> B ; rate = A - B", "A -> B ; rate = A - B"]
)
def test_a_net_rate_law_keeps_its_noise(method, reaction):
    runs = tk.gillespie(
        tk.parse_reactions(f"{reaction} \n A = 100"), [8], 5000, 1, "A", method=method
    )
    assert_distribution(runs, stats.binom.pmf(range(101), 100, 0.5))
    assert runs.attrs["events"] / 5000 == pytest.approx(800, rel=0.002)


def test_an_enzyme_law_splits_into_two_propensities():
    net = tk.parse_reactions("v: S <-> P ; rate = (2*S - P) / (1 + S + P) \n S = 1 \n P = 1")
    quiet = tk.Path(net, pd.DataFrame({"time": [], "reaction": []}), until=1)
    assert dict(1 - quiet.likelihood_terms()) == pytest.approx({"v": 2 / 3, "v (reverse)": 1 / 3})


@methods
def test_a_constant_drain_stops_at_zero_and_says_so(method):
    net = tk.parse_reactions("drain: X -> ; rate = 5 \n X = 3")
    with pytest.warns(UserWarning, match="drain stays above 0"):
        runs = tk.gillespie(net, [0.2, 20], 2001, 1, method=method)
    assert (runs.min(), runs.sel(time=20).max()) == (0, 0)
    assert_distribution(
        3 - runs.sel(time=0.2), [*stats.poisson.pmf(range(3), 1), stats.poisson.sf(2, 1)]
    )


@pytest.mark.filterwarnings("error")
@methods
def test_laws_that_vanish_in_time_raise_no_alarm(method):
    text = "2 A -> ; rate = A * (A - 1) \n X -> 2 X ; rate = X * (1 - 0.1 * X) \n Y -> ; rate = 1"
    net = tk.parse_reactions(text + "\n A = 7 \n X = 1 \n Y = 1000")
    assert (tk.gillespie(net, [60], 21, 1, ["A", "X"], method=method) == [1, 10]).all()


@methods
@pytest.mark.parametrize(
    ("text", "survival"),
    [
        ("2 A -> ; sqrt(k) \n k = 0.25 \n A = 2", math.exp(-1)),
        ("A -> ; rate = A * sqrt((k - 3)^2) \n k = 2 \n A = 1", math.exp(-1)),
        ("A -> ; rate = A / (A + B) \n B -> ; 1 \n A = 1", math.exp(-1)),  # 0 / 0 once A is gone
        ("A -> ; rate = A \n 2 A -> A ; rate = A * (A - 1) \n A = 1", math.exp(-1)),
        ("A + 2 E -> 2 E ; 0.5 \n A = 1 \n E = 3", math.exp(-3)),
        ("A + 2 $E -> ; 2 \n A = 1 \n E = 0.5", math.exp(-0.5)),
    ],
)
def test_awkward_laws(method, text, survival):
    left = tk.gillespie(tk.parse_reactions(text), [1], 5000, 1, "A > 0", method=method)
    assert_distribution(left, [1 - survival, survival])


@methods
def test_a_balanced_closed_network_settles_to_its_product_form(method):
    # A binding square whose cycle balances: 1 * 2 = 10 * 0.2.
    text = "R + A <-> RA ; 1, 1 \n RA + B <-> RAB ; 1, 2 \n"
    text += "R + B <-> RB ; 1, 10 \n RB + A <-> RAB ; 5, 1"
    net = tk.parse_reactions(text + "\n R = 2 \n A = 3 \n B = 2.5")
    volume = 2
    ra, rb, rab = np.indices((5, 5, 5)).reshape(3, -1)
    counts = [4 - ra - rb - rab, 6 - ra - rab, 5 - rb - rab, ra, rb, rab]
    means = volume * np.array([1, 1, 1, 1, 0.1, 0.5])
    weights = np.prod(
        [stats.poisson.pmf(n, mean) for n, mean in zip(counts, means, strict=True)], 0
    )
    state = tk.gillespie(net, [15], 20_000, 1, "25*RA + 5*RB + RAB", volume, method=method)
    assert_distribution(state, weights / weights.sum())


def master_equation(reactions, start, volume, time):
    """Return the distribution of 10 A + B under mass action, for at most 9 molecules in all."""
    generator = np.zeros((100, 100))
    for a, b in np.ndindex(10, 10):
        for (i, j), (m, n), k in reactions if a + b < 10 else []:
            if rate := k * math.perm(a, i) * math.perm(b, j) * volume ** (1 - i - j):
                generator[10 * a + b, 10 * (a - i + m) + b - j + n] += rate
                generator[10 * a + b, 10 * a + b] -= rate
    return linalg.expm(generator * time)[start]


side = st.tuples(st.integers(0, 3), st.integers(0, 2))
reaction = st.tuples(side, side, st.sampled_from([0.05, 0.3, 1.0]))


@settings(max_examples=20)
@given(
    st.lists(reaction.filter(lambda r: sum(r[0]) >= max(1, sum(r[1]))), min_size=1, max_size=5),
    st.sampled_from([0.5, 1, 4]),
)
def test_random_networks_follow_the_master_equation(reactions, volume):
    def spelled(side):
        return " + ".join(f"{n} {name}" for n, name in zip(side, "AB", strict=True) if n)

    lines = [f"{spelled(left)} -> {spelled(right)} ; {k}" for left, right, k in reactions]
    net = tk.parse_reactions(
        "\n".join([*lines, "A + B -> ; 0", f"A = {5 / volume}", f"B = {4 / volume}"])
    )
    for method in ("direct", "tree"):
        state = tk.gillespie(net, [0.4], 4000, 1, "10*A + B", volume, method=method)
        assert_distribution(state, master_equation(reactions, 54, volume, 0.4))


def test_a_large_network_takes_the_tree_method_and_is_multinomial():
    rates, n = np.random.default_rng(0).uniform(0.2, 5, (150, 2)), 151
    lines = [f"S{i} <-> S{(i * 7 + 1) % n} ; {a}, {b}" for i, (a, b) in enumerate(rates)]
    generator = np.zeros((n, n))
    for i, (a, b) in enumerate(rates):
        generator[i, (i * 7 + 1) % n] += a
        generator[(i * 7 + 1) % n, i] += b
    runs = tk.gillespie(
        tk.parse_reactions("\n".join([*lines, "S0 = 20000"])),
        [3],
        1,
        1,
        [f"S{i}" for i in range(n)],
    )
    assert runs.attrs["method"] == "tree"
    molecules = np.repeat(range(n), runs.values.ravel().astype(int))
    assert_distribution(molecules, linalg.expm((generator - np.diag(generator.sum(1))) * 3)[0])


@methods
def test_a_huge_rate_that_dies_away_leaves_no_trace(method):
    net = tk.parse_reactions("A -> ; 1.2345e21 \n -> X ; 0.7 \n A = 50")
    runs = tk.gillespie(net, [3], 5000, 1, "X", method=method)
    assert_distribution(runs, stats.poisson.pmf(range(20), 2.1))


@methods
def test_compartments_and_clamped_species(method):
    net = tk.parse_reactions(
        "$S -> X ; rate = cell * S \n X -> ; rate = cell * X \n cell = 4 \n S = 0.3"
    )
    details = Species("S", "cell", clamped=True), Species("X", "cell")
    net = replace(net, species_details=details, compartments=("cell",))
    runs = tk.gillespie(net, [12], 5000, 1, volume=3, method=method)
    assert_distribution(runs.sel(species="X"), stats.poisson.pmf(range(30), 3.6))
    assert runs.sel(species="S").values == pytest.approx(3.6)


@methods
@pytest.mark.parametrize(
    ("net", "mean"),
    [
        (tk.parse_reactions("-> X ; rate = piecewise(40, time > 2 && time < 2.1, 0)"), 4),
        (tk.parse_reactions("-> X ; rate = floor(time / 0.7)"), 0.7 * 21 + 7 * 0.1),
        (tk.parse_reactions("-> X ; rate = 2 * (abs(time - 2) < 0.5)"), 2),
        (tk.parse_reactions("-> X ; rate = 2 * (time - floor(time) < 0.25)"), 2.5),
        (with_events("-> X ; k \n k = 0", ("time == 3.3", {"k": 2})), 3.4),
        (with_events("-> X ; k \n k = 0", ("time > 0", {"k": 1})), 5),
        (with_events("-> X ; 3", ("time >= 4", {"X": 0})), 3),
        (
            with_events(
                "-> X ; k \n k = 0\n $T -> ; 0\n T = 1", ("time >= T", {"T": "T + 1", "k": "k + 1"})
            ),
            10,
        ),
    ],
)
def test_rates_that_switch_with_time(method, net, mean):
    runs = tk.gillespie(net, [5], 5000, 1, "X", method=method)
    assert_distribution(runs, stats.poisson.pmf(range(60), mean))


@methods
def test_events_follow_the_counts(method):
    net = with_events("-> X ; 4 \n Y -> ; 0", ("X >= 3", {"X": 0, "Y": "Y + 1"}))
    runs = tk.gillespie(net, [2], 5000, 1, ["X", "X + 3*Y"], method=method)
    assert runs.sel(species="X").max() == 2
    assert_distribution(runs.sel(species="X + 3*Y"), stats.poisson.pmf(range(40), 8))
    # The clock must also be watched against a count: X stops as soon as it is below the time.
    race = with_events("X -> ; k \n k = 0.5 \n X = 2 \n T = 0", ("time > X", {"k": 0, "T": "time"}))
    stop = tk.gillespie(race, [5], 5000, 1, "T", method=method).values
    assert np.isclose(stop, 2).mean() == pytest.approx(math.exp(-2), abs=0.02)
    assert np.isclose(stop, 1).mean() == pytest.approx(
        2 * (math.exp(-0.5) - math.exp(-1)), abs=0.025
    )


@methods
def test_events_need_no_reactions(method):
    net = replace(with_events("X -> ; 1", ("time >= 1", {"X": 7})), reactions=())
    runs = tk.gillespie(net, [0.5, 1, 2], seed=1, method=method)
    assert (runs.values.ravel().tolist(), runs.attrs["events"]) == ([0, 7, 7], 0)


@methods
def test_a_run_depends_only_on_the_seed_and_its_number(method, monkeypatch):
    net, times = tk.parse_reactions(GENE), [30, 0, 10, 30]
    runs = tk.gillespie(net, times, 70, seed=5, method=method, workers=1)
    assert runs.dims == ("run", "time", "species")
    assert (runs[:, 0] == runs[:, 3].values).all()
    assert len(np.unique(runs.values, axis=0)) > 60
    monkeypatch.setattr(ssa, "_STEPS_WORTH_COMPILING", 1)  # compiled code must agree too
    ssa._sampler.cache_clear()
    for count, workers in [(1, 1), (3, 1), (7, 2), (70, 3)]:
        assert tk.gillespie(net, times, count, 5, method=method, workers=workers).equals(
            runs[:count]
        )
    assert not tk.gillespie(net, times, 70, seed=6, method=method).equals(runs)
    assert not tk.gillespie(net, times, 70, method=method).equals(runs)


def test_another_process_gives_the_same_runs_and_errors():
    net = pickle.loads(pickle.dumps(tk.parse_reactions(GENE)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert tk.gillespie(net, [50], 40, 1, executor=pool).identical(
            tk.gillespie(net, [50], 40, 1)
        )
        with pytest.raises(tk.ThermokinError, match="max_events"):
            tk.gillespie(net, [500], max_events=10, executor=pool)


def test_draws_and_moments(monkeypatch):
    net = tk.parse_reactions("-> X ; k \n X = 1e9")
    draws = pd.DataFrame({"k": [1.0, 1.0, 30.0]}, index=[4, 5, 6])
    runs = tk.gillespie(net, [0, 1], 1000, seed=1, draws=draws)
    assert runs.dims == ("draw", "run", "time", "species")
    assert not (runs.sel(draw=4) == runs.sel(draw=5)).all()
    assert_distribution(runs.sel(draw=6, time=1) - 1e9, stats.poisson.pmf(range(90), 30))
    assert tk.gillespie(net, [0, 1], 5, seed=1, draws=draws).equals(runs[:, :5])
    monkeypatch.setattr(stochastic, "_BLOCK", 1400)
    moments = tk.gillespie_moments(net, [0, 1], 1000, seed=1, draws=draws)
    np.testing.assert_allclose(moments["mean"], runs.mean("run"), rtol=1e-15)
    np.testing.assert_allclose(moments["variance"], runs.var("run", ddof=1), rtol=1e-7)
    assert moments.attrs["events"] == runs.attrs["events"] == (runs[:, :, 1] - 1e9).sum()


@pytest.mark.parametrize("text", ["2 A -> 3 A ; 1 \n A = 2", "A -> 2 A ; 1 \n A = 1"])
def test_an_explosion_stops_with_a_message(text):
    with pytest.raises(tk.ThermokinError, match=r"explodes.* A had"):
        tk.gillespie(tk.parse_reactions(text), [100], seed=1)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupt_stops_every_worker(workers):
    net = tk.parse_reactions("A <-> B ; 1, 1 \n A = 100")
    short = tk.gillespie(net, [1], 64, seed=1, workers=workers)
    main = threading.main_thread().ident
    threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tk.gillespie(net, [1e12], 64, max_events=1e18, workers=workers)
    assert tk.gillespie(net, [1], 64, seed=1, workers=workers).equals(short)  # the pool is free


DECAY = tk.parse_reactions("A -> ; k \n k = 1 \n A = 5")


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (replace(DECAY, rate_rules={"k": parse_formula("1")}), {}, "rate rule for k"),
        ("v: -> A ; rate = 1 + sin(time)", {}, "propensity of v varies continuously"),
        ("v: -> A ; k \n k := time", {}, "propensity of v varies continuously"),
        ("v: -> A ; rate = sin(time) > 0", {}, "v switches on .* not linear"),
        ("v: A <-> B ; rate = ln(A / B)", {}, "law of v cannot be split"),
        ("v: A -> B ; rate = ln(A / B) \n A = 1 \n B = 2", {}, "propensity of v is negative"),
        ("v: A -> B ; rate = A / B \n A = 1", {"method": "tree"}, "v is not a finite number"),
        ("A -> ; 1 \n A = 2.5", {}, "A has 2.5 molecules at time 0, .* set volume="),
        ("v: A -> 0.5 B ; 1", {}, "v takes or makes 0.5 molecules of B"),
        ("A -> ; k", {}, "k has no value"),
        (
            with_events("A -> ; 1", ("time > 0.5", {"A": 0.25})),
            {},
            "A has 0.25 molecules at time 0.5",
        ),
        (
            with_events("A -> ; 0", ("A < 1", {"A": 1}), ("A > 0", {"A": 0}), initially_true=False),
            {},
            "without end",
        ),
        (DECAY, {"draws": {"k": [1, -1]}}, "negative at time 0 of draw 1"),
        (DECAY, {"volume": 1e300}, "Keep counts from 0"),
        (DECAY, {"volume": 0}, "volume must be"),
        (DECAY, {"runs": 0}, "runs must be"),
        (DECAY, {"runs": 2_000_000_000}, "gillespie_moments"),
        (DECAY, {"seed": -1}, "seed must be"),
        (DECAY, {"method": "Tree"}, "Did you mean 'tree'"),
        (DECAY, {"report": "a"}, "Did you mean 'A'"),
        (DECAY, {"times": [math.inf]}, "never settles"),
        (DECAY, {"workers": 0}, "workers must be"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(net, options, message):
    net = tk.parse_reactions(net) if isinstance(net, str) else net
    with pytest.raises(tk.ThermokinError, match=message):
        tk.gillespie(net, **{"times": [1], **options})
