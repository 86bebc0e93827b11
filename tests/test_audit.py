"""The audit, the repairs, and thermodynamics along a trajectory."""

import math
import pickle
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_simpson
from scipy.linalg import expm, null_space
from scipy.optimize import minimize

import thermokin as tk
from thermokin.cli.main import main
from thermokin.io.antimony import parse_antimony
from thermokin.io.sbml import parse_sbml
from thermokin.io.sbml_export import to_sbml

RT = 8.314462618e-3 * 298.15
TRIANGLE = "a: A <-> B ; 2, 1\nb: B <-> C ; 3, 1\nc: C <-> A ; 1, 0.6\nA = 1"
SQUARE = """
a: R + A <-> RA ; 1, 1
ab: RA + B <-> RAB ; 1, 2
b: R + B <-> RB ; 1, 10
ba: RB + A <-> RAB ; 1, {}
R = 1
A = 2
B = 3"""
PUMP = "kinase: S + $ATP <-> P + $ADP ; 5, 1\nleak: P <-> S ; 1, 2\nS = 1\nATP = 8\nADP = 2"


def audit(text, **options):
    return tk.audit(tk.parse_reactions(text), **options)


def balanced_network(seed):
    """Return binding and isomerisation steps whose constants follow from random potentials."""
    rng = np.random.default_rng(seed)
    potential, lines = rng.normal(size=7), []
    for j in range(12):
        *left, right = rng.choice(7, rng.integers(2, 4), replace=False)
        forward = math.exp(rng.normal())
        reverse = forward * math.exp(potential[right] - potential[left].sum())
        lines.append(
            f"s{j}: {' + '.join(f'X{i}' for i in left)} <-> X{right} ; {forward}, {reverse}"
        )
    return tk.parse_reactions(
        "\n".join(lines + [f"X{i} = 1" for i in range(7) if f"X{i}" in "".join(lines)])
    )


def test_the_triangle():
    net = tk.parse_reactions(TRIANGLE)
    report = tk.audit(net)
    assert report.verdict == "inconsistent"
    (cycle,) = report.cycles.itertuples()
    assert (cycle.reactions, cycle.runs) == (("a", "b", "c"), "forwards")
    assert (cycle.fold, cycle.kj_per_mol) == pytest.approx((10, 5.708), rel=1e-4)
    assert tk.audit(net, temperature=310.15).cycles.kj_per_mol[0] == pytest.approx(5.938, rel=1e-4)
    ratios = tk.changed_values(net, tk.repair(net))["ratio"]
    assert np.exp(abs(np.log(ratios))).tolist() == pytest.approx([1.468] * 6, rel=2e-4)


def test_the_binding_square():
    assert audit(SQUARE.format(0.2)).verdict == "consistent"
    net = tk.parse_reactions(SQUARE.format(5))
    assert tk.audit(net).cycles.fold.tolist() == pytest.approx([25])
    assert tk.repair(net, ["a", "ab", "b", "kf_ba"]).parameters["kr_ba"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "last",
    [
        "A <-> C ; 0.6, 1",
        "C -> A ; 1\nA -> C ; 0.6",
        "2 C <-> 2 A ; 1, 0.36",
        "C -> A ; rate = C - 0.6 * A",
        "C + E <-> A + E ; 1, 0.6",
        "C -> A ; rate = (5 * C - 3 * A) / (1 + C + A)",
        "C -> A ; rate = C * (1 - A / (C / 0.6)) * (1 - I / (1 + I))",
        "C -> A ; rate = (1 - f) * C - 0.3 * A\nf = 0.5",
    ],
)
def test_spelling_does_not_change_the_answer(last):
    report = audit(f"A <-> B ; 2, 1\nB <-> C ; 3, 1\n{last}")
    assert report.cycles.fold.tolist() == pytest.approx([100 if "2 C" in last else 10])


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("A <-> B ; 1, 2\nB -> ; 1\n-> A ; 1", "no cycles"),
        ("A -> B ; 1\nB -> C ; 1\nA -> C ; 1", "no cycles"),
        ("A <-> B ; 1, 2\nB <-> C ; 1, 1\nC -> A ; 1", "unchecked"),
        ("A <-> B ; 1, 2\nB <-> C ; 1, 1\nC <-> A ; 1, 0", "unchecked"),
        ("A <-> B ; 1, 2\nB <-> C ; 1, 1\nC -> A ; 1 ; driven", "no cycles"),
        ("A <-> B ; 1, 2\nA <-> B ; 2, 4\nB -> C ; 1\nC -> A ; 1", "consistent"),
        ("A <-> B ; 1, 2\nA <-> B ; 2, 4.01", "consistent"),
        ("A <-> B ; 1, 2\nA <-> B ; 2, 4.1", "inconsistent"),
        ("A <-> B ; 1, 2\nA <-> B", "unchecked"),
        ("A <-> B ; f, r\nA <-> B ; 2 * f, 2 * r", "consistent"),
        ("A <-> B ; 1, 2\nA <-> B ; 2, 4\nA <-> B ; rate = A^2 - B", "unchecked"),
        ("A <-> B ; 1, 2\nA <-> B ; 2, 1\nA <-> B ; rate = A^2 - B", "inconsistent"),
        ("A <-> B ; k, 1\nA <-> B ; 2 * k, 2\nk := 1 + time", "consistent"),
        ("A <-> B ; k, 1\nA <-> B ; 2, 2\nk := piecewise(1, time < 500, 2)", "unchecked"),
        ("2 A -> B ; rate = A * (A - 1)\nB -> C ; 1\n2 A -> C ; 1", "no cycles"),
        (PUMP, "no cycles"),
    ],
)
def test_verdicts(text, verdict):
    assert audit(text).verdict == verdict


def test_every_reaction_is_accounted_for():
    report = audit("""
        enzyme: S <-> P ; rate = (vf * S / ks - vr * P / kp) / (1 + S / ks + P / kp)
        on: P -> Q ; 4
        off: Q -> P ; 1
        back: Q -> S ; 1
        feed: -> S ; 1
        pump: S <-> Q ; 1, 1 ; driven
        odd: S <-> Q ; rate = S^2 - Q
        vf = 6
        vr = 1
        ks = 2
        kp = 5""")
    statuses = ["checked"] * 3 + ["irreversible", "exchange", "driven", "unchecked"]
    assert report.reactions.status.tolist() == statuses
    assert report.reactions.reason.all()
    assert report.reactions.K[:3].tolist() == pytest.approx([15, 4, 0.25])
    assert report.haldane.index.tolist() == ["enzyme"]
    assert "odd" in report.unchecked.reason[0]
    assert "one-way loop" in report.headline
    assert "back" in report.headline
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_clamped_species_drive_a_cycle():
    (cycle,) = audit(PUMP).driven.itertuples()
    assert (cycle.cycle, cycle.conversion) == ("kinase + leak", "ATP -> ADP")
    assert cycle.kj_per_mol == pytest.approx(RT * math.log(5 * 0.5 * 8 / 2))
    assert audit(PUMP.replace("ADP = 2", "ADP = 80")).driven.conversion[0] == "ADP -> ATP"
    with_hydrolysis = audit(PUMP + "\nATP <-> ADP ; 25, 1")
    assert with_hydrolysis.cycles.fold.tolist() == pytest.approx([10])
    assert len(with_hydrolysis.driven) == 1


@given(st.integers(0, 1000), st.integers(0, 23))
def test_one_typo_is_found_and_the_least_repair_is_least(seed, position):
    good = balanced_network(seed)
    matrix = tk.stoichiometry(good).to_numpy()
    loops = null_space(matrix)
    assert tk.audit(good).verdict == "consistent"
    assert len(tk.audit(good).cycles) == loops.shape[1]
    assert tk.repair(good) == good
    name = list(good.parameters)[position]
    bad = good.with_values({name: 1000 * good.parameters[name]})
    report = tk.audit(bad)
    if abs(loops[position // 2]).max() < 1e-9:
        assert report.verdict == "consistent"
        return
    suspect = report.suspects.loc[name]
    assert suspect.suggested == pytest.approx(good.parameters[name])
    assert (suspect.mends, suspect.breaks) == (report.suspects.mends.iloc[0], 0)
    assert report.cycles.kj_per_mol.round(8).is_monotonic_decreasing
    logs = np.log(list(bad.parameters.values()))
    equations = np.kron(loops.T, [1, -1])
    expected = logs - np.linalg.pinv(equations) @ equations @ logs
    np.testing.assert_allclose(
        np.log(list(tk.repair(bad).parameters.values())), expected, atol=1e-9
    )


def test_weights_share_the_change_inversely():
    net = tk.parse_reactions(TRIANGLE)
    ratios = tk.changed_values(net, tk.repair(net, ["a", "b"], weights={"kf_c": 3}))["ratio"]
    assert ratios.to_dict() == pytest.approx({"kr_c": 10**0.75, "kf_c": 10**-0.25})


def test_a_constant_that_is_a_formula_stays_one():
    net = tk.parse_reactions("A <-> B ; 1, 1\nA <-> B ; on, off\noff = on * kd\non = 3\nkd = 8")
    new = tk.repair(net, "r1")
    assert new.values["off"] is net.values["off"]
    assert (new.parameters["on"], new.parameters["kd"]) == pytest.approx((3, 1))
    assert tk.repair(net, "off").parameters["off"] == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["a", "b", "c"]}, r"a \+ b \+ c is 10-fold.*kf_a = 2"),
        ({"fixed": ["kf_aa"]}, "Did you mean 'kf_a'"),
        ({"driven": ["d"]}, "'d' is not a reaction"),
        ({"weights": {"kf_a": 0}}, "above 0"),
        ({"weights": {"A": 1}}, "not a rate constant"),
        ({"keep": "curves"}, "keep is"),
        ({"keep": "dynamics"}, "give the times"),
        ({"times": [1]}, "apply only"),
    ],
)
def test_bad_requests_for_a_repair(options, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.repair(tk.parse_reactions(TRIANGLE), **options)


def test_a_temperature_in_celsius_is_refused():
    with pytest.raises(tk.ThermokinError, match="kelvin"):
        audit(TRIANGLE, temperature=37)


def test_keeping_the_dynamics_finds_the_best_feasible_curves():
    net, times = tk.parse_reactions(TRIANGLE), np.linspace(0, 5, 21)

    def curves(k):
        rates = np.array([[0, k[1], k[4]], [k[0], 0, k[3]], [k[5], k[2], 0]])
        return np.array([expm((rates - np.diag(rates.sum(axis=0))) * t)[:, 0] for t in times])

    original = np.array(list(net.parameters.values()))
    target = curves(original)

    def cost(logs):
        k = np.exp([*logs, logs @ [1, -1, 1, -1, 1]])
        misfit = np.mean(((curves(k) - target) / target.max(axis=0)) ** 2)
        return 1e4 * misfit + np.mean(np.log(k / original) ** 2)

    new = tk.repair(net, keep="dynamics", times=times)
    assert tk.audit(new, tolerance=1e-9).verdict == "consistent"
    found = np.log(list(new.parameters.values()))[:5]
    assert cost(found) == pytest.approx(minimize(cost, np.zeros(5)).fun, rel=1e-3)
    assert tk.repair(net, ["kf_a"], keep="dynamics", times=times).parameters["kf_a"] == 2


def test_biomodels_19_and_399(shared, tmp_path):
    roadrunner = pytest.importorskip("roadrunner")
    folder = shared / "data/biomodels"
    assert tk.audit(tk.read_model(folder / "BIOMD0000000399.xml.gz")).verdict == "consistent"
    net = tk.read_model(folder / "BIOMD0000000019.xml")
    report = tk.audit(net)
    assert (report.verdict, len(report.cycles), report.n_constraints) == ("inconsistent", 23, 4)

    assert len(tk.constraints(net).dependent) == 4
    repaired, path = tk.repair(net), tmp_path / "repaired.xml"
    tk.write_sbml(repaired, path)
    lines = zip(net.source.text.splitlines(), path.read_text("utf-8").splitlines(), strict=True)
    assert sum(old != new for old, new in lines) == len(tk.changed_values(net, repaired))
    document = libsbml.readSBMLFromFile(str(path))
    document.checkConsistency()
    assert document.getNumErrors(libsbml.LIBSBML_SEV_ERROR) == 0
    assert tk.audit(tk.read_model(path), tolerance=1e-9).verdict == "consistent"
    theirs = roadrunner.RoadRunner(str(path)).simulate(0, 60, 13, ["ERK_PP"])
    ours = tk.simulate(repaired, np.linspace(0, 60, 13), report="ERK_PP")
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


def test_verdicts_agree_with_the_index_of_biomodels(shared):
    folder = shared / "data/biomodels"
    for model in pd.read_csv(folder / "index.tsv", sep="\t").itertuples():
        report = tk.audit(tk.read_model(folder / model.file))
        if not math.isnan(model.max_cycle_residual):
            expected = "inconsistent" if model.max_cycle_residual > 0.005 else "consistent"
            assert report.verdict == expected, model.id


def test_new_parameters_join_the_original_document():
    text = to_sbml(tk.parse_reactions("A -> B ; rate = A")).replace("<model", "<!-- kept --><model")
    for name in ("scale", "noise"):
        net = parse_sbml(text)
        extra = tk.parse_reactions(f"A -> B ; {name}\n{name} = 0.3").values
        text = to_sbml(replace(net, values={**extra, **net.values}))
    assert "<!-- kept -->" in text
    assert parse_sbml(text).parameters == {"scale": 0.3, "noise": 0.3}


def test_free_energy_falls_by_the_entropy_produced():
    times = np.linspace(0.2, 3, 401)
    for text in (SQUARE.format(0.2), SQUARE.format(0.2).replace("R + A", "R + $A")):
        result = tk.energetics(tk.parse_reactions(text), times)
        spent = cumulative_simpson(result.entropy_production, x=times, initial=0)
        np.testing.assert_allclose(result.free_energy[0] - result.free_energy, spent, atol=1e-5)
    rest = tk.energetics(tk.parse_reactions(SQUARE.format(0.2)), [math.inf])
    np.testing.assert_allclose(rest.flux, 0, atol=1e-10)


def test_free_energy_of_an_isomerisation():
    result = tk.energetics(tk.parse_reactions("A <-> B ; 3, 1\nA = 2"), [math.inf])
    assert result.free_energy.item() == pytest.approx(-2 * math.log(4))


def test_a_broken_cycle_turns_for_ever():
    net = tk.parse_reactions(TRIANGLE)
    generator = np.array([[-2.6, 1, 1], [2, -4, 1], [0.6, 3, -2]])
    rest = null_space(generator)[:, 0] / null_space(generator).sum()
    np.testing.assert_allclose(tk.steady_state(net), rest, rtol=1e-8)
    result = tk.energetics(net, [math.inf], {"broken": {}, "mended": {"kr_c": 6}})
    np.testing.assert_allclose(result.flux.sel(condition="broken"), 2 * rest[0] - rest[1])
    np.testing.assert_allclose(result.kj_per_mol.sum("step"), [[RT * math.log(10)], [0]], atol=1e-8)
    assert np.isnan(result.free_energy).values.tolist() == [[True], [False]]


def test_a_pump_dissipates_what_its_fuel_gives():
    rest = tk.energetics(tk.parse_reactions(PUMP), [math.inf]).isel(time=0)
    phosphorylated = 42 / 45
    flux = phosphorylated - 2 * (1 - phosphorylated)
    assert rest.entropy_production.item() == pytest.approx(flux * math.log(10))


def test_one_way_steps_have_a_flux_but_no_affinity():
    rest = tk.energetics(tk.parse_reactions("-> A ; 3\nA -> B ; 1\nB -> ; 1"), [math.inf])
    np.testing.assert_allclose(rest.flux, 3)
    assert rest.affinity.isnull().all()
    with pytest.raises(tk.ThermokinError, match="no steady state"):
        tk.steady_state(tk.parse_reactions("-> A ; 3"))


def test_the_commands(tmp_path, capsys):
    model, new, table, page = (str(tmp_path / n) for n in ("m.txt", "m.xml", "t.csv", "p.html"))
    (tmp_path / "m.txt").write_text(TRIANGLE.replace("a:", '"=<b>a":'))
    assert main(["audit", model, "--cycles", table, "--plot", page]) == 1
    assert "10-fold off: 5.71 kJ/mol at 298.15 K" in capsys.readouterr().out
    assert pd.read_csv(table).cycle[0] == "'=<b>a + b + c"
    assert "<b>a" not in tk.audit(tk.read_model(model))._repr_html_()
    assert "<b>a" not in str(
        [trace.hovertext for trace in tk.plot_network(tk.read_model(model)).data]
    )
    assert main(["repair", model, "-o", new, "--fixed", "b", "--weights", "kf_c=2"]) == 0
    assert "Changed 4 constants" in capsys.readouterr().out
    assert main(["audit", new]) == 0
    assert main(["repair", model, "-o", new + ".txt"]) == main(["audit", new + ".txt"]) == 0
    assert main(["repair", model, "--keep-dynamics", "5", "--changes", table]) == 0
    assert len(pd.read_csv(table)) == 6
    for bad in (["-o", model + ".net"], ["--weights", "kf_c"], ["--keep-dynamics", "-1"]):
        assert main(["repair", model, *bad]) == 2
        assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("gate", ["time > 10", "exp(-(time - 100)^2)", "time > 0 && A > 0.5 * cap"])
def test_a_step_that_starts_late_still_counts(gate):
    law = f"rate = ({gate}) * (kf * C - kr * A)\nkf = 1\nkr = 0.6\ncap = 100"
    net = tk.parse_reactions(TRIANGLE.replace("1, 0.6", law))
    assert tk.audit(net).cycles.fold.tolist() == [pytest.approx(10)]
    assert tk.audit(tk.repair(net)).verdict == "consistent"
    flux = tk.energetics(net, [100]).flux.sel(step="c")
    np.testing.assert_allclose(flux, tk.simulate(net, [100], report="c")[:, 0], rtol=1e-4)
    with pytest.raises(tk.ThermokinError, match="c may stop short"):
        tk.equilibrium(net)


def test_an_autocatalytic_pair_is_a_route_of_its_own():
    text = "A -> B ; 1\nB -> A ; 1\nA + B -> 2 B ; {}\n2 B -> A + B ; 1"
    assert audit(text.format(5)).cycles.fold.tolist() == [pytest.approx(5)]
    assert len(tk.constraints(tk.parse_reactions(text.format(1))).dependent) == 1


def test_a_repair_follows_the_starting_formula_of_a_constant_that_an_event_sets():
    net = parse_antimony("""
        A -> B; k1 * A - k2 * B; B -> C; k3 * B - k4 * C; C -> A; k5 * C - k6 * A
        k1 = 2 * k3; k2 = 1; k3 = 3; k4 = 1; k5 = 5; k6 = 1; A = 1; B = 0; C = 0
        at time > 50: k1 = 0""")
    k = tk.repair(net).start
    assert k["k1"] * k["k3"] * k["k5"] == pytest.approx(k["k2"] * k["k4"] * k["k6"])


def test_fluxes_in_a_growing_volume():
    text = "compartment V; species A in V, B in V; A -> B; V * (2 * A - B); A = 3; B = 0"
    flux = tk.energetics(parse_antimony(f"{text}; V := 1 + time"), [0.5]).flux
    assert flux.item() == pytest.approx(6 * math.exp(-1.5))


def test_a_stoichiometry_that_changes_with_time_is_not_frozen():
    net = parse_antimony(
        "species A, B; B -> B + n A; B; n := piecewise(0, time < 1, 3); A = 0; B = 4"
    )
    assert tk.simulate(net, [2], report="A").item() == pytest.approx(12)
    for job in (tk.stoichiometry, tk.modularize, lambda net: tk.gillespie(net, [2])):
        with pytest.raises(tk.ThermokinError, match="stoichiometry"):
            job(net)


def test_an_equilibrium_that_cannot_be_had_says_why():
    net = tk.parse_reactions("A + $E <-> B ; 1, 1\nB = 1\nE = 0")
    with pytest.raises(tk.ThermokinError, match="E is held at 0"):
        tk.equilibrium(net)
    with pytest.raises(tk.ThermokinError, match="give conditions as"):
        tk.equilibrium(net, {"E": 2})
