"""SBML models against the SBML test suite, libRoadRunner and closed forms."""

import os
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import pytest

import thermokin as tk
from thermokin.io.antimony import parse_antimony
from thermokin.io.sbml import parse_sbml

DATA = Path(os.environ.get("THERMOKIN_SHARED", "absent"), "data")
REFUSED = {
    "AlgebraicRule": "algebraic rules",
    "CSymbolDelay": "delay()",
    "FastReaction": "fast reactions",
    "EventPriority": "events with a priority",
    "EventWithDelay": "events with a delay",
}


def index(folder):
    path = DATA / folder / "index.tsv"
    return (
        list(pd.read_csv(path, sep="\t", dtype=str).fillna("").itertuples())
        if path.exists()
        else []
    )


CASES = [case for case in index("sbml-semantic") if case.testType == "TimeCourse"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.case)
def test_semantic_suite(case):
    folder = DATA / "sbml-semantic" / case.case
    net = tk.read_model(folder / case.model)
    if net.unsupported:
        tags = f"{case.componentTags},{case.testTags}".split(",")
        assert set(net.unsupported) <= {REFUSED.get(tag) for tag in tags}
        with pytest.raises(tk.ThermokinError, match=net.unsupported[0].removesuffix("()")):
            tk.simulate(net, [1])
        return
    lines = (folder / f"{case.case}-settings.txt").read_text().replace(" ", "").split()
    settings = dict(line.split(":") for line in lines)
    expected = pd.read_csv(folder / f"{case.case}-results.csv", skipinitialspace=True)
    start, duration = float(settings["start"]), float(settings["duration"])
    times = np.linspace(start, start + duration, int(settings["steps"]) + 1)
    names = settings["variables"].split(",")
    runs = [tk.simulate(net, times, report=names, amounts=amounts) for amounts in (False, True)]
    for name in names:
        found = runs[name in settings["amount"].split(",")].sel(species=name)
        tolerances = float(settings["relative"]), float(settings["absolute"])
        np.testing.assert_allclose(found, expected[name].astype(float), *tolerances, err_msg=name)


def by_roadrunner(text, times, names, atol=1e-13):
    roadrunner = pytest.importorskip("roadrunner")
    peer = roadrunner.RoadRunner(text)
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-10, atol
    peer.integrator.maximum_num_steps = 1_000_000
    peer.integrator.maximum_time_step = times[-1] / 2000  # or it steps over pulses
    return np.array(peer.simulate(times=times, selections=names))


def assert_agrees(net, end=100, atol=1e-13):
    times, names = np.linspace(0, end, 38), [*net.species, *net.rate_rules]
    names = list(dict.fromkeys(names))
    expected = by_roadrunner(
        net.source.text, times, [f"[{n}]" if n in net.species else n for n in names], atol
    )
    size = np.abs(expected).max(axis=0)
    error = np.abs(tk.simulate(net, times, report=names).values - expected)
    worst = (error / (size + 1e-12 * size.max())).max(axis=0)
    assert worst.max() < 1e-4, f"{names[worst.argmax()]} is off by {worst.max():.2g}"


SPECIAL = {
    "BIOMD0000000527": {"end": 10},  # its rate is undefined after day 10
    "BIOMD0000000879": {"atol": 1e-8},  # libRoadRunner cannot enter its infusions more exactly
}


@pytest.mark.parametrize("model", index("biomodels"), ids=lambda model: model.id)
def test_biomodels_agree_with_roadrunner(model):
    path = DATA / "biomodels" / model.file
    net = tk.read_model(path)
    if net.unsupported:
        assert {"delay", "fast", "event_delay"} & set(model.features.split(","))
        with pytest.raises(tk.ThermokinError, match=r"delay|fast"):
            tk.simulate(net, [1])
    else:
        assert_agrees(net, **SPECIAL.get(model.id, {}))


def random_model(seed):
    """Return Antimony text that mixes the features whose meanings interact."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def value():
        return round(rng.uniform(0.3, 2), 3)

    lines = [f"compartment V = {value()}", f"compartment W = {value()}", f"p = {value()}"]
    lines += [f"n = {value()}", f"cf = {value()}", "function f(x, p); x / (p + x); end"]
    lines += [pick("", "V' = 0.1", "V' = 0.05 * A", "V = 2 * p"), pick("", "W := p + time / 5")]
    lines += [pick("", "p' = -0.1 * p"), pick("", "n := 1 + time / 7", "n' = 0.1", "n = p * 2")]
    for name in "ABC":
        kind, clamp = pick("", "substanceOnly "), pick("", "", "$")
        lines += [f"{kind}species {clamp}{name} in {pick('V', 'W')} = {value()}"]
        lines += [pick("", "", f"{name}.conversionFactor = cf")]
    pulse = f"piecewise(3, time > {value()} && time < 2.5, 0.5)"
    for i in range(3):
        a, b = rng.permutation(list("ABC"))[:2]
        law = pick(f"{a}", f"V * p * {a}", f"f({a}, 2)", f"{pulse} * {a}", f"{a} * (1 + sin(time))")
        lines += [f"J{i}: {a} -> {pick('', '0.5', '2')} {b}; {value() / 4} * {law}"]
    lines += [pick("", "J3: -> n A; 0.2"), "q = 0", "q' = " + pick("J0", "A * B", "rateOf(p)")]
    for i in range(rng.integers(3)):
        trigger = pick(
            f"time > {value() + i / 1e4}", f"q > {value() / 3}", f"sin(3 * time) > {0.5 + i / 9}"
        )
        targets = rng.permutation([*"ABCVp"])[:1]
        lines += [f"E{i}: at {trigger}: {targets[0]} = {pick('0.7', 'p + 0.1', 'f(B, 1) + 0.3')}"]
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(40))
def test_random_models_agree_with_roadrunner(seed):
    pytest.importorskip("antimony")
    assert_agrees(parse_antimony(random_model(seed)), end=5)


def typed(text):
    pytest.importorskip("antimony")
    return parse_antimony(text)


@pytest.mark.parametrize(("kind", "amount"), [("substanceOnly", 3.679), ("", 6.065)])
def test_what_a_species_means_in_a_rate_law(kind, amount):
    net = typed(f"compartment V = 2; {kind} species A in V; A -> ; 0.1 * A")
    net = net.with_values({"A": 10 if kind else 5})
    assert tk.simulate(net, [10], amounts=True).item() == pytest.approx(amount, rel=2e-4)
    assert tk.simulate(net, [10]).item() == pytest.approx(amount / 2, rel=2e-4)


def test_a_boundary_species_stays():
    result = tk.simulate(typed("$X -> Y; 2 * X; Y -> ; Y; X = 3; Y = 0"), [1])
    assert result.values[0] == pytest.approx([3, 3.793], rel=1e-4)


@pytest.mark.parametrize(
    ("pulse", "dose"),
    [
        ("piecewise(1e6, time > 700 && time < 700.000001, 0)", 1),
        ("piecewise(1e3, rem(time, 100) > 99.999, 0)", 10),
        ("max(0, 1 - abs(time - 500) * 1e3) * 1e3", 1),
        ("piecewise(1, sin(time) > 0.9999, 0)", 159 * 2 * np.arccos(0.9999)),
    ],
)
def test_no_pulse_is_stepped_over(pulse, dose):
    result = tk.simulate(typed(f"-> A; {pulse}; A = 0"), [1000.5 - 2 * ("sin" in pulse)])
    assert result.item() == pytest.approx(dose, rel=1e-4)


def test_a_pulse_on_a_clock_of_the_models_own_is_not_stepped_over():
    net = typed("-> A; piecewise(1e3, t > 700 && t < 700.001, 0); A = 0; t = 0; t' = 1")
    assert tk.simulate(net, [1000]).item() == pytest.approx(1, rel=1e-4)


def test_a_threshold_that_a_state_crosses_and_recrosses_is_seen():
    net = typed("x = 0; v = 10; x' = v; v' = -1; n = 0; at x > 49.9: n = time")
    assert tk.simulate(net, [40], report="n").item() == pytest.approx(10 - 0.2**0.5)


def test_a_staircase_in_a_rate_law():
    net = typed("A -> ; factorial(ceil(4 * A)) / 25; A = 1")
    assert tk.simulate(net, [25 / 4 * (1 / 24 + 1 / 6 + 1 / 2 + 0.5)]).item() == pytest.approx(
        0.125, rel=1e-4
    )


def test_level_2_means_the_same_as_level_3(shared):
    compared = 0
    for case in CASES:
        net = tk.read_model(shared / "data/sbml-semantic" / case.case / case.model)
        document = libsbml.readSBMLFromString(net.source.text)
        # Level 2 has no events at time 0, and libsbml drops them without a word.
        if net.unsupported or "T0" in case.testTags or not document.setLevelAndVersion(2, 4):
            continue
        older = parse_sbml(libsbml.writeSBMLToString(document))
        compared = compared + 1
        names = [*net.species, *(name for name in net.parameters if name in older.symbols)]
        results = (tk.simulate(each, [0, 0.5, 2], report=names) for each in (net, older))
        np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-12, err_msg=case.case)
    assert compared > 100


def test_an_event_that_changes_a_volume_keeps_the_amount():
    text = "compartment V = 0.5; species S in V = 2; S' = {}; at time >= 1: V = 0.2 {}"
    for rate, also, expected in [(0, "", 5), (1, "", 8.5), (1, ", S = 0.2", 1.5)]:
        assert tk.simulate(typed(text.format(rate, also)), [2]).item() == pytest.approx(expected)


def test_an_event_on_the_state_fires_each_time():
    net = typed("A -> ; A; A = 1; n = 0; at A < 0.5: A = 1, n = n + 1")
    result = tk.simulate(net, [10], report=["A", "n"])
    assert result.values[0] == pytest.approx([np.exp(14 * np.log(2) - 10), 14], rel=1e-5)


def test_a_decay_to_nothing_leaves_a_fit_finite():
    times = np.array([1, 2, 3, 100])
    data = pd.DataFrame(
        {
            "condition": "c",
            "time": times,
            "observable": "A",
            "value": np.exp(-times) * [1.02, 0.97, 1.01, 1],
        }
    )
    for noise in ("lognormal", "normal"):
        problem = tk.Problem(tk.parse_reactions("A -> ; 2\nA = 1"), data, noise=noise)
        assert not np.isnan(problem.log_posterior(np.linspace(-2, 3, 21)[:, None])).any()
    found = tk.fit(problem, "mode", seed=0).network.parameters["kf_r1"]
    assert found == pytest.approx(1, rel=0.03)


def test_dimerisation_takes_two():
    net = tk.parse_reactions("2 A -> B ; 1\nA = 1")
    assert tk.simulate(net, [1], report="A").item() == pytest.approx(1 / 3)
