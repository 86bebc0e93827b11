"""PEtab, against its test suite, the benchmark collection and the petab library."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
import yaml

import thermokin as tk

BENCHMARKS = ["Blasi", "Boehm", "Brannmark", "Bruno", "Elowitz", "Fujita", "Schwen", "Sneyd"]


def benchmark(shared, name, **options):
    (path,) = (shared / "data" / "petab-benchmarks").glob(f"{name}*/*.yaml")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return tk.read_petab(path, **options)


@pytest.mark.parametrize(
    ("version", "case"),
    [(1, n) for n in range(1, 21)] + [(2, n) for n in range(1, 33) if n != 19],
)
def test_suite(shared, version, case):
    folder = shared / "data" / "petab-suite" / f"v{version}.0.0" / f"{case:04}"
    solution = yaml.safe_load((folder / f"_{case:04}_solution.yaml").read_text())
    problem = tk.read_petab(folder / f"_{case:04}.yaml")
    table = problem.residuals()
    assert problem.log_likelihood() == pytest.approx(solution["llh"], abs=solution["tol_llh"])
    assert (table.residual**2).sum() == pytest.approx(solution["chi2"], abs=solution["tol_chi2"])
    expected = pd.read_csv(folder / "_simulations.tsv", sep="\t")["simulation"]
    assert abs(table.prediction - expected).mean() < solution["tol_simulations"]
    if "log_prior" in solution:
        assert problem.log_prior() == pytest.approx(solution["log_prior"], abs=1e-13)
        assert problem.log_likelihood() + sum(problem.log_prior().values()) == pytest.approx(
            solution["unnorm_log_posterior"], abs=solution["tol_unnorm_log_posterior"]
        )


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_likelihoods(shared, name):
    table = pd.read_csv(shared / "data" / "petab-benchmarks" / "nominal_nllh.tsv", sep="\t")
    expected = table[table.problem.str.startswith(name)].nllh.item()
    assert -benchmark(shared, name).log_likelihood() == pytest.approx(expected, abs=1e-3)


def test_cycles_are_reported_and_constrained_on_request(shared):
    (path,) = (shared / "data" / "petab-benchmarks").glob("Blasi*/*.yaml")
    with pytest.warns(UserWarning, match="17 cycles"):
        free = tk.read_petab(path)
    assert free.free == free.estimated
    assert len(tk.read_petab(path, balance=True).free) < len(free.free)


@pytest.mark.parametrize("name", ["Blasi", "Boehm", "Bruno", "Sneyd"])
def test_random_starts_reach_the_published_optimum(shared, name):
    problem = benchmark(shared, name)
    fit = tk.fit(problem, "mode", seed=0, start="random")
    assert problem.log_likelihood(fit.values) > problem.log_likelihood() - 0.1


def square(conditions=tk.examples.BINDING_SQUARE_CONDITIONS, **options):
    net = tk.examples.model("binding_square")
    data = tk.synthetic_data(net, [1, 10, 100], conditions, seed=0)
    return tk.Problem(net, data, conditions, **options)


def lint(path):
    import petab.v1
    import petab.v2

    if "format_version: 1" in path.read_text():
        return petab.v1.lint_problem(petab.v1.Problem.from_yaml(path))
    return petab.v2.Problem.from_yaml(path).validate().has_errors()


@pytest.mark.parametrize(
    "conditions",
    [
        tk.examples.BINDING_SQUARE_CONDITIONS,
        {"washed out": [tk.Period(-math.inf), tk.Period(0, {"A": 0})], "plain": {}},
        {"added": [tk.Period(5, {"A": "A + 1e-7"})], "plain": {}},
    ],
)
def test_an_export_is_valid_and_keeps_the_constraints(tmp_path, conditions):
    priors = {"kr_ba": tk.LogNormal(0.003, 3), "R": tk.Uniform(1e-8, 1e-7)}
    priors = priors if "plain" in conditions else {"kr_ba": priors["kr_ba"]}
    problem = square(conditions, priors=priors)
    path = tk.write_petab(problem, tmp_path)
    assert not lint(path)
    again = tk.read_petab(path)
    assert len(again.free) == len(problem.free) + 1  # the noise level
    assert again.priors["kr_ba"].quantile(0.9) == pytest.approx(priors["kr_ba"].quantile(0.9))
    values = dict(again.network.parameters) | {"sigma": problem.residuals().level[0]}
    assert again.log_likelihood(values) == pytest.approx(problem.log_likelihood(), abs=1e-5)
    moved = again.network.with_values({name: 3 * values[name] for name in again.free[:3]})
    assert tk.audit(moved).verdict == "consistent"


def test_libroadrunner_runs_the_exported_rules(tmp_path):
    import roadrunner

    runner = roadrunner.RoadRunner(str(tk.write_petab(square(), tmp_path).with_name("model.xml")))
    runner["kf_a"] *= 2
    assert runner["kr_ba"] == pytest.approx(0.0015)


def test_a_measured_formula_is_exported_as_a_measurement(tmp_path):
    kd = {"kr_a / kf_a": tk.Normal(6e-8, 1e-8)}
    path = tk.write_petab(square(priors=kd), tmp_path)
    assert tk.read_petab(path).residuals().residual.iloc[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    "formula",
    [
        "A * (time < 1.5) + (B <= 0.7)",
        "A + (time != 1) + 2 * !(B < 0.5)",
        "A + piecewise(1, time != 1 && B > 0.5 || time < 0.7, 3)",
        "A + piecewise(2, time - 1, 3)",
        "min(A, B, 0.3) + max(max(A, 0.5), max(B, 0.7), 0.1)",
        "asin(A / 2) + atanh(B / 2) - A^-B^2",
    ],
)
def test_the_petab_library_reads_exported_formulas_as_we_do(tmp_path, formula):
    from petab.v1.math import sympify_petab

    net, observables = tk.parse_reactions("A -> B ; 1\nA = 1"), {"y": formula}
    data = tk.synthetic_data(net, [0.5, 1, 2], observables=observables, noise="normal", seed=0)
    problem = tk.Problem(net, data, observables=observables, noise="normal")
    path = tk.write_petab(problem, tmp_path)
    theirs = sympify_petab(pd.read_table(tmp_path / "observables.tsv").observableFormula[0])
    for time, ours in zip([0.5, 1, 2], problem.residuals().prediction, strict=True):
        values = {"time": time, "A": math.exp(-time), "B": 1 - math.exp(-time)}
        value = theirs.subs({symbol: values[symbol.name] for symbol in theirs.free_symbols})
        assert float(value) == pytest.approx(ours, rel=1e-3)
    np.testing.assert_allclose(
        tk.read_petab(path).residuals().prediction, problem.residuals().prediction, 1e-3
    )


def test_what_petab_cannot_hold_is_refused(tmp_path):
    with pytest.raises(tk.ThermokinError, match="ratios of conditions"):
        tk.write_petab(square(relative_to="a_rich"), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tk.ThermokinError, match="not empty"):
        tk.write_petab(square(), tmp_path)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("observables.tsv", "\tRAB\t", "\tRAX\t", "'RAX' is not in the model"),
        ("problem.yaml", "parameters.tsv", "gone.tsv", "gone.tsv"),
        ("problem.yaml", "parameters.tsv", "file://parameters.tsv", "not URLs"),
        ("measurements.tsv", "c_a_rich", "c_typo", "c_typo"),
        ("parameters.tsv", "lowerBound", "lower", "lowerBound"),
    ],
)
def test_faults_are_named(tmp_path, file, old, new, message):
    path = tk.write_petab(square(), tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(tk.ThermokinError, match=message):
        tk.read_petab(path)


def test_a_flat_prior_on_the_natural_scale(shared):
    problem = tk.read_petab(shared / "data/petab-suite/v2.0.0/0024/_0024.yaml")
    draws = tk.fit(problem, seed=0).draws
    for name, prior in problem.priors.items():
        if name != "p1":  # the only one that the data speak of
            below = np.mean(draws[name] < prior.quantile(0.3))
            assert below == pytest.approx(0.3, abs=0.05), name


def round_trip(folder, model, conditions=None, formula="B", **options):
    net, data = tk.parse_reactions(model), {"time": [1], "y": [0.3]}
    if conditions:
        data = {"condition": list(conditions), "time": 1, "y": 0.3}
    options = {"estimate": ["k"], "noise": tk.Noise("normal", 0.1)} | options
    path = tk.write_petab(tk.Problem(net, data, conditions, {"y": formula}, **options), folder)
    assert not lint(path)
    return tk.read_petab(path)


@pytest.mark.parametrize("formula", ["2 * g", "2 * r\nr := g"])
def test_a_starting_formula_does_not_follow_a_later_change(tmp_path, formula):
    conditions = {"x": [tk.Period(-math.inf), tk.Period(0, {"g": 5})]}
    again = round_trip(
        tmp_path, f"A <-> B ; kf, k\nkf = {formula}\ng = 1\nk = 1\nA = 1", conditions
    )
    assert again.residuals().prediction.item() == pytest.approx(2 / 3)


def test_new_parameters_leave_the_models_own_alone(tmp_path):
    model = "A -> B ; k\nk = 1\nA = 1\ninitial_A = 2\nsigma = 3"
    again = round_trip(
        tmp_path, model, formula="sigma * B / initial_A", estimate=["k", "A"], noise="normal"
    )
    assert again.estimated == ("k", "initial_A_", "sigma_")
    assert again.residuals().prediction.item() == pytest.approx(1.5 * (1 - math.exp(-1)))


@pytest.mark.parametrize("estimate", [["k"], ["k", "A"], ["k", "total"]])
def test_first_periods_refer_only_to_the_table_of_parameters(tmp_path, estimate):
    model = "A -> B ; k\nk = 1\nA = 2 * total\ntotal = 3\nleft = 0.25\nh = 4 * k\ng = 5"
    conditions = {"wt": {}, "down": {"A": "left * A"}, "h": {"A": "h"}, "g": {"A": "g", "g": 7}}
    again = round_trip(tmp_path, model, conditions, estimate=estimate)
    values = {"k": 2, "total": 5, "initial_A": 10}
    own = 10 if len(estimate) > 1 else 6
    expected = np.array([own, own / 4, 8, 5]) * (1 - math.exp(-2))
    np.testing.assert_allclose(again.residuals(values).prediction, expected, rtol=1e-6)


@pytest.mark.parametrize("estimate", [["k"], ["k", "A"]])
def test_a_measured_formula_means_the_starting_values(tmp_path, estimate):
    model, conditions = "A -> B ; k\nk = 1\nA = 3\ng = 2", {"x": {"g": 7, "A": 5}}
    priors = {"k * A / g": tk.Normal(1, 0.1)}
    again = round_trip(tmp_path, model, conditions, estimate=estimate, priors=priors)
    table = again.residuals({"k": 2, "initial_A": 4})
    assert table.prediction.iloc[-1] == pytest.approx(4 if "A" in estimate else 3)


@pytest.mark.parametrize("prior", [tk.Normal(6e-8, 1e-8, lower=5e-8), tk.LogNormal(1e-7, upper=1)])
def test_limits_on_a_measured_formula_are_refused(tmp_path, prior):
    with pytest.raises(tk.ThermokinError, match="cannot limit the formula kr_a / kf_a"):
        tk.write_petab(square(priors={"kr_a / kf_a": prior}), tmp_path)


@pytest.mark.parametrize(
    ("prior", "median"),
    [(tk.Normal(0, 1), 0.67449), (tk.Normal(-1, 1), 0.40961), (tk.Uniform(-2, 2), 1)],
)
def test_a_prior_that_reaches_below_zero_is_cut_off_above_it(tmp_path, prior, median):
    again = round_trip(tmp_path, "A -> B ; k\nk = 1\nA = 1", priors={"k": prior})
    assert again.priors["k"].quantile(0.5) == pytest.approx(median, rel=1e-4)
