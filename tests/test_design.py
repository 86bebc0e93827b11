"""Forecasts and chosen designs, against closed forms, brute force and real fits."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import thermokin as tk
from thermokin import examples

DECAY = tk.parse_reactions("A -> ; k\nA = 1\nk = 2")
CHAIN = tk.parse_reactions("A -> B ; k1\nB -> C ; k2\nA = 1\nk1 = 1\nk2 = 5")
ONLY = {"only": {}}
PRIOR = (1.959964 / np.log(1e4)) ** 2
GRID = np.geomspace(1e-4, 1, 41)


@given(st.lists(st.floats(0.01, 3), min_size=1, max_size=6), st.floats(0.01, 1), st.booleans())
def test_the_forecast_for_a_decay(times, sigma, is_log):
    slopes = 2 * np.array(times) * (1 if is_log else np.exp(-2 * np.array(times)))
    variance = 1 / (PRIOR + (slopes**2).sum() / sigma**2)
    found = tk.evaluate_design(DECAY, ONLY, times, sigma, noise="lognormal" if is_log else "normal")
    assert found.d_criterion == pytest.approx(np.log(variance), abs=2e-3)
    assert found.rmse["k"] == pytest.approx(variance**0.5, rel=1e-3)


def test_the_forecast_under_a_constraint_matches_scipy():
    net, times = examples.model("binding_square"), [3.0, 30.0, 300.0]
    matrix = tk.stoichiometry(net).to_numpy(float)
    start = np.array(list(net.initial.values()))

    def logs(free):
        k = np.exp(basis @ free)

        def change(_, x):
            c = dict(zip(net.species, x, strict=True))
            forward = [c["R"] * c["A"], c["RA"] * c["B"], c["R"] * c["B"], c["RB"] * c["A"]]
            return matrix @ (k[::2] * forward - k[1::2] * [c["RA"], c["RAB"], c["RB"], c["RAB"]])

        return np.log(
            solve_ivp(change, (0, 300), start, "LSODA", times, rtol=1e-11, atol=1e-22).y
        ).ravel()

    basis = np.vstack([np.eye(7), [-1, 1, -1, 1, 1, -1, 1]])  # K_a K_ab = K_b K_ba
    free = np.log(list(net.parameters.values()))[:7]
    slopes = np.array([logs(free + step) - logs(free - step) for step in 1e-4 * np.eye(7)]) / 2e-4
    covariance = np.linalg.inv(slopes @ slopes.T / 0.1**2 + PRIOR * basis.T @ basis)
    found = tk.evaluate_design(net, ONLY, times, 0.1)
    assert found.d_criterion == pytest.approx(np.linalg.slogdet(covariance)[1] / 7, abs=1e-3)
    assert np.allclose(found.rmse, np.diag(basis @ covariance @ basis.T) ** 0.5, rtol=2e-3)


def test_the_best_time_for_a_decay_is_its_lifetime():
    found = tk.suggest_design(DECAY, ONLY, np.linspace(0, 2, 41), 1, 3, 0.01, noise="normal")
    assert found.times["only"] == pytest.approx([0.5] * 3)
    limited = tk.suggest_design(DECAY, ONLY, np.arange(10), 1, 1, detection_limit=1e-3)
    assert limited.times["only"] == [3]  # under log-normal noise, as late as can be seen


def test_the_search_matches_brute_force():
    candidates = {"a": {}, "b": {"A": 0, "B": 1}, "both": {"A": 0.3, "B": 0.7}}
    grid, options = [0.1, 0.3, 1, 3], {"sigma": 0.02, "noise": "normal", "observables": ["B"]}
    scores = [
        tk.evaluate_design(
            CHAIN,
            {n: candidates[n] for n in names},
            dict(zip(names, times, strict=True)),
            **options,
        ).d_criterion
        for names in combinations(candidates, 2)
        for times in product(combinations(grid, 2), repeat=2)
    ]
    found = tk.suggest_design(CHAIN, candidates, grid, 2, 2, replicates=False, **options)
    assert found.d_criterion == pytest.approx(min(scores), abs=1e-3)


def test_draws_are_averaged_whatever_the_workers():
    draws = pd.DataFrame({"k": [0.1, 10]})
    grid = np.geomspace(0.01, 100, 41)
    options = {"sigma": 0.01, "noise": "normal"}
    found = tk.suggest_design(DECAY, ONLY, grid, 1, 2, draws=draws, workers=1, **options)
    assert found.times["only"] == pytest.approx([0.1, 10], rel=0.3)
    each = [
        tk.evaluate_design(DECAY.with_values({"k": k}), ONLY, found.times, **options)
        for k in draws["k"]
    ]
    assert found.d_criterion == pytest.approx(np.mean([d.d_criterion for d in each]), abs=1e-3)
    with ThreadPoolExecutor(2) as pool:
        again = tk.suggest_design(DECAY, ONLY, grid, 1, 2, draws=draws, executor=pool, **options)
    assert again.d_criterion == found.d_criterion


@pytest.mark.parametrize("noise", ["lognormal", tk.Noise("lognormal", "level")])
def test_a_fit_brings_its_data_and_noise(noise):
    times = np.geomspace(0.05, 3, 20)
    data = tk.synthetic_data(CHAIN, times, sigma=0.05, seed=0)
    fit = tk.fit(tk.Problem(CHAIN, data, noise=noise), "mode", 0)
    twice = tk.evaluate_design(fit, ONLY, times)
    assert twice.d_before == pytest.approx(fit.d_criterion, abs=1e-3)
    assert twice.d_criterion == pytest.approx(fit.d_criterion - np.log(2), abs=0.01)
    assert list(twice.rmse.index) == ["k1", "k2"]
    assert tk.evaluate_design(fit, ONLY, times, draws=20).d_criterion == pytest.approx(
        twice.d_criterion, abs=0.1
    )


def test_the_next_experiment_fills_the_gap_in_the_data():
    net = tk.parse_reactions("R + L <-> RL ; kon, koff\nR = 1\nL = 2\nkon = 200\nkoff = 100")
    fit = tk.fit(tk.Problem(net, tk.synthetic_data(net, [1, 2, 4], sigma=0.02, seed=0)), seed=0)
    found = tk.suggest_design(fit, ONLY, np.geomspace(1e-6, 10, 15), 1, 2, draws=30)
    assert found.times["only"].max() < 0.1
    assert found.rmse_before["kon"] > 1
    data = pd.concat([fit.problem.data.assign(condition="only"), found.simulate(0, truth=net)])
    after = tk.fit(tk.Problem(net, data, ONLY), "mode", 0)
    assert after.values["kon"] == pytest.approx(200, rel=0.1)


def test_periods_and_equilibrium_samples():
    net = tk.parse_reactions("A <-> B ; kf, kr\nA = 1\nkf = 3\nkr = 1")
    found = tk.evaluate_design(
        net, ONLY, [np.inf], 0.1, estimate="kf", observables={"ratio": "B / A"}
    )
    assert found.rmse["kf"] == pytest.approx((100 + PRIOR) ** -0.5, rel=1e-3)
    late = {"late": [tk.Period(0, {"k": 0}), tk.Period(1, {"A": 5})], "only": {}}
    assert list(tk.suggest_design(DECAY, late, [1, 2], 1, 1).conditions) == ["only"]


def test_simulated_data_follow_the_plan():
    design = tk.evaluate_design(
        CHAIN, {"<b>": {}, "two": {"A": 2}}, {"<b>": [1] * 500, "two": [1, 2]}, 0.1
    )
    data = design.simulate(0)
    pd.testing.assert_frame_equal(data.drop(columns="value"), design.table(), check_dtype=False)
    logs = np.log(data.query("condition == '<b>' and observable == 'A'")["value"])
    assert [logs.mean(), logs.std()] == pytest.approx([-1, 0.1], abs=0.015)
    assert "<b>:" not in design._repr_html_()
    assert "&lt;b&gt;" in design.plot().layout.yaxis.ticktext


@pytest.mark.study
def test_the_egf_erk_design_beats_the_papers_in_real_fits(full_study):
    net = examples.model("egf_erk")
    paper = tk.evaluate_design(net, examples.EGF_ERK_CONDITIONS, examples.EGF_ERK_TIMES)
    ours = tk.suggest_design(net, examples.egf_erk_candidates(), GRID)
    assert paper.measurements == ours.measurements == 364
    assert paper.d_criterion == pytest.approx(-4.1, abs=0.1)
    assert ours.d_criterion <= -4.95
    typical = []
    for design in (paper, ours):
        seeds = range(20 if full_study else 2)
        fits = [
            tk.fit(tk.Problem(net, design.simulate(s), design.conditions), seed=s) for s in seeds
        ]
        assert np.mean([fit.d_criterion for fit in fits]) == pytest.approx(
            design.d_criterion, abs=0.25
        )
        typical.append(np.exp(np.mean([np.log(fit.summary()["rmse"]) for fit in fits])))
    assert typical[0] / typical[1] >= 1.6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_conditions": 2}, "cannot choose 2 of 1"),
        ({"n_times": 3, "replicates": False}, "cannot choose 3 of 2"),
        ({"n_times": 0}, "n_times"),
        ({"n_times": 10**6}, "at most"),
        ({"sigma": 0}, "sigma"),
        ({"noise": "normal"}, "needs sigma"),
        ({"noise": "laplace"}, "kind of noise"),
        ({"candidates": {"x": {"Z": 1}}}, "condition 'x'"),
        ({"candidates": None}, "give conditions"),
        ({"times": [-1]}, "times"),
        ({"observables": ["Z"]}, "observable 'Z'"),
        ({"draws": 10}, "for a Fit"),
        ({"draws": pd.DataFrame({"k9": [1]})}, "k9"),
        ({"detection_limit": -1}, "detection_limit"),
        ({"times": np.arange(1e4), "draws": pd.DataFrame({"k1": np.ones(10**4)})}, "Offer fewer"),
        ({"net_or_fit": tk.parse_reactions("A -> B\nA = 1")}, "positive guess"),
        ({"net_or_fit": "model.txt"}, "a Network or a Fit"),
    ],
)
def test_bad_input_is_refused(changes, message):
    good = {
        "net_or_fit": CHAIN,
        "candidates": ONLY,
        "times": [1, 2],
        "n_conditions": 1,
        "n_times": 1,
    }
    with pytest.raises(tk.ThermokinError, match=message):
        tk.suggest_design(**good | changes)


def test_what_a_fit_cannot_plan_is_refused():
    conditions = {"a": {}, "b": {"B": 1}}
    data = tk.synthetic_data(CHAIN, [0.1, 0.3, 1], conditions, {"B": "B"}, seed=0).query(
        "condition == 'b'"
    )
    fit = tk.fit(tk.Problem(CHAIN, data, conditions, relative_to="a"), "mode", 0)
    with pytest.raises(tk.ThermokinError, match="B is relative"):
        tk.evaluate_design(fit, conditions, [1])
    with pytest.raises(tk.ThermokinError, match="its own estimate"):
        tk.evaluate_design(fit, conditions, [1], estimate=["k1"])
    assert tk.evaluate_design(fit, conditions, [1], observables={"absolute": "B"}).measurements == 2


@pytest.mark.parametrize("upper", [1e-11, 1.0])
def test_a_tiny_linear_parameter_has_the_forecast_of_its_logarithm(upper):
    net = tk.parse_reactions("S -> P ; rate = v * S / (km + S)\nv = 1e-12\nkm = 2e-12\nS = 5e-12")
    data = tk.synthetic_data(net, [1, 3, 6, 9, 12], None, {"S": "S"}, 0.05, seed=1)
    on_log, linear = (
        tk.fit(tk.Problem(net, data, priors=priors, noise=tk.Noise("lognormal", 0.05)), "mode", 0)
        for priors in (None, {"km": tk.Uniform(0, upper)})
    )
    plan = {"low": {"S": 1e-12}, "high": {"S": 2e-11}}, [1, 2, 3, 4, 10]
    found = tk.evaluate_design(linear, *plan).rmse / [1, linear.values["km"]]
    assert np.allclose(found, tk.evaluate_design(on_log, *plan).rmse, rtol=0.01)


def test_draws_that_lack_a_column_take_it_from_the_mode():
    data = tk.synthetic_data(CHAIN, [0.2, 0.5, 1, 2], sigma=0.05, seed=0)
    fit = tk.fit(tk.Problem(CHAIN.with_values({"k2": 100}), data), "mode", 0)
    found = tk.evaluate_design(fit, ONLY, [0.3, 1], draws=fit.values[["k1"]].to_frame().T)
    assert np.allclose(found.rmse, tk.evaluate_design(fit, ONLY, [0.3, 1]).rmse, rtol=1e-4)


@pytest.mark.parametrize("share", ["0.05", "c"])
def test_a_noise_formula_is_evaluated_for_the_planned_sample(share):
    data = tk.synthetic_data(DECAY, [0.1, 0.2, 0.5, 1], sigma=0.05, seed=0)
    priors = {"c": tk.LogNormal(0.05, 1.0001)} if share == "c" else None
    noise = tk.Noise("normal", f"{share} * A")
    fit = tk.fit(tk.Problem(DECAY, data, priors=priors, noise=noise), "mode", 0)
    found = tk.evaluate_design(fit, {"low": {"A": 1e-3}}, [1.0] * 200)
    # The logarithms of both the mean and the level have the slope -kt.
    added = 200 * fit.values["k"] ** 2 * (1 / 0.05**2 + 2)
    assert found.rmse["k"] ** -2 - found.rmse_before["k"] ** -2 == pytest.approx(added, rel=1e-3)
    values = found.simulate(0, DECAY)["value"]
    assert values.std() / values.mean() == pytest.approx(0.05, rel=0.15)
    with pytest.raises(tk.ThermokinError, match="no noise level for the new observable"):
        tk.evaluate_design(fit, ONLY, [1], observables={"twice": "2 * A"})
