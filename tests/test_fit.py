"""Fitting: known posteriors, the properties that the defaults promise, and real experiments."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import thermokin as tk
from thermokin import examples
from thermokin.inference.curves import curves

SQUARE = examples.model("binding_square")
CONDITIONS = examples.BINDING_SQUARE_CONDITIONS
TIMES = examples.BINDING_SQUARE_TIMES
DATA = tk.synthetic_data(SQUARE, TIMES, CONDITIONS, sigma=0.1, seed=0)


def synthetic(text, times, observables=None, sigma=0.02, **options):
    net = tk.parse_reactions(text)
    data = tk.synthetic_data(net, times, observables=observables, sigma=sigma, seed=0)
    return tk.Problem(net, data, observables=observables, **options)


def covers(fit, truth):
    table = fit.summary()
    return pd.Series(dict(truth))[table.index].between(table.lower, table.upper)


def assert_matches_grid(fit, theta, log_density):
    """Hold the draws' quantiles to those of a weighted grid of points."""
    weights = np.exp(log_density - log_density.max())
    assert fit.converged
    for draws, values in zip(fit.theta.reshape(-1, theta.shape[1]).T, theta.T, strict=True):
        for q in (0.025, 0.25, 0.5, 0.75, 0.975):
            mass = weights[values <= np.quantile(draws, q)].sum() / weights.sum()
            assert mass == pytest.approx(q, abs=0.004 + 0.09 * (q * (1 - q)) ** 0.5)


def grid(*axes):
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (math.prod(map(len, axes)), len(axes)))
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    return points + jitter * [axis[1] - axis[0] for axis in axes]


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_bent_ridge(seed):
    text = "A -> B ; k1\nA -> C ; k2\nA = 1\nk1 = 1\nk2 = 1"
    problem = synthetic(text, np.linspace(0.2, 2, 8), {"a": "A"})
    # In the log of the sum and the log of the ratio the ridge is straight; the Jacobian is 1.
    total, ratio = grid(np.linspace(0.65, 0.74, 60), np.linspace(-25, 25, 1000)).T
    theta = total[:, None] - np.logaddexp(0, np.outer(ratio, [1, -1]))
    fit = tk.fit(problem, seed=seed)
    assert_matches_grid(fit, theta, problem.log_posterior(theta))
    assert len(fit.modes) == 1


def test_a_low_shelf_that_holds_much_of_the_mass():
    problem = synthetic(
        "A <-> B ; kf, kr\nkf = 3.4\nkr = 1.7\nA = 1", np.repeat([0.8, 2, 4], 6), sigma=0.1
    )
    speed, ratio = grid(np.linspace(-2, 22, 1200), np.linspace(0.4, 1.0, 60)).T
    theta = np.column_stack([speed + ratio, speed])
    fit = tk.fit(problem, seed=0)
    assert_matches_grid(fit, theta, problem.log_posterior(theta))
    assert fit.summary().upper["kf"] > 30 * fit.values["kf"]


def test_two_modes_are_found_reported_and_weighed():
    priors = {"k1": tk.LogNormal(1, 10), "k2": tk.LogNormal(1.5, 10)}
    text = "A -> B ; k1\nB -> C ; k2\nA = 1\nk1 = 1\nk2 = 4"
    problem = synthetic(text, np.geomspace(0.1, 4, 12), {"c": "C"}, priors=priors)
    theta = grid(*[np.linspace(-0.3, 1.7, 400)] * 2)
    fit = tk.fit(problem, seed=0)
    assert_matches_grid(fit, theta, problem.log_posterior(theta))
    np.testing.assert_allclose(fit.modes, [[1, 4], [4, 1]], rtol=0.1)
    assert "2 separate modes" in repr(fit)


def test_fifty_parameters_with_a_known_posterior():
    # ln A(t) = ln A(0) - k t, so with t = 0 alone each ln A(0) has a normal posterior.
    names, rng = [f"X{i}" for i in range(55)], np.random.default_rng(0)
    net = tk.parse_reactions("\n".join(f"{name} -> ; 1" for name in names))
    observables = {f"y{i}": f"X{i} * X{i - 1}^0.9" if i else "X0" for i in range(55)}
    design, y = np.eye(55) + 0.9 * np.eye(55, k=-1), rng.normal(size=55)
    data = pd.DataFrame({"time": 0, "observable": list(observables), "value": np.exp(y)})
    priors = dict.fromkeys(names, tk.LogNormal(1, np.exp(1.959964)))
    problem = tk.Problem(net, data, None, observables, names, priors, tk.Noise("lognormal", 0.1))
    covariance = np.linalg.inv(100 * design.T @ design + np.eye(55))
    mean, sd = covariance @ design.T @ y * 100, np.diag(covariance) ** 0.5
    fit = tk.fit(problem, seed=0)
    assert fit.converged
    np.testing.assert_allclose(fit.mode, mean, atol=1e-4)
    np.testing.assert_allclose((np.log(fit.draws).mean() - mean) / sd, 0, atol=0.1)
    np.testing.assert_allclose(fit.summary().rmse, sd, rtol=0.06)
    assert fit.d_criterion == pytest.approx(np.linalg.slogdet(covariance)[1] / 55, abs=0.05)


@pytest.mark.parametrize(("time", "amount"), [(1 / 60, 1e9), (1e6, 1e-8)])
def test_units_only_rescale_the_answer(time, amount):
    net = SQUARE.with_values(dict.fromkeys(SQUARE.parameters, 1.0))
    conditions = {c: {s: x * amount for s, x in values.items()} for c, values in CONDITIONS.items()}
    scaled = tk.Problem(
        net, DATA.assign(time=DATA.time * time, value=DATA.value * amount), conditions
    )
    plain = tk.Problem(net, DATA, CONDITIONS)
    shift = np.log(
        [1 / time / amount if name.startswith("kf") else 1 / time for name in plain.free]
    )
    points = tk.Problem(SQUARE, DATA, CONDITIONS).point() + np.random.default_rng(0).normal(
        size=(5, 7)
    )
    np.testing.assert_allclose(
        np.diff(scaled.log_posterior(points + shift)),
        np.diff(plain.log_posterior(points)),
        atol=1e-4,
    )
    modes = [tk.fit(problem, "mode", seed=0).mode for problem in (scaled, plain)]
    np.testing.assert_allclose(modes[0] - shift, modes[1], atol=1e-4)


def test_spelling_leaves_the_posterior_alone():
    respelled = tk.parse_reactions("""
        RAB <-> A + RB ; kr_ba, kf_ba
        RB -> R + B    ; kr_b
        R + A <-> RA   ; kf_a, kr_a
        B + R -> RB    ; kf_b
        RA + B <-> RAB ; kf_ab, kr_ab
    """)
    problems = [tk.Problem(net, DATA, CONDITIONS, rtol=1e-8) for net in (SQUARE, respelled)]
    assert problems[0].free != problems[1].free
    draws = tk.fit(problems[0], "mode", seed=0).draws[:5] ** 1.01
    first, second = (np.diff(p.log_posterior(np.log(draws[list(p.free)]))) for p in problems)
    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("factor", [0.01, 100, None])
def test_starting_values_do_not_matter(factor):
    if factor is None:
        net = tk.parse_reactions("\n".join(f"{r.name}: {r.equation}" for r in SQUARE.reactions))
    else:
        net = SQUARE.with_values(
            {n: v * factor ** (-1) ** i for i, (n, v) in enumerate(SQUARE.parameters.items())}
        )
    fits = [tk.fit(tk.Problem(model, DATA, CONDITIONS), "mode", seed=1) for model in (net, SQUARE)]
    np.testing.assert_allclose(fits[0].values, fits[1].values, rtol=1e-3)


def test_gradient_and_batches():
    problem = tk.Problem(SQUARE, DATA, CONDITIONS, priors={"kr_ba": tk.Normal(0.003, 0.01)})
    points = problem.point() + np.random.default_rng(0).normal(0, 0.3, (9, 7))
    values, gradients = problem.log_posterior_and_gradient(points)
    np.testing.assert_allclose(values, problem.log_posterior(points), rtol=1e-13)
    assert problem.log_posterior(points).tolist() == [problem.log_posterior(x) for x in points]
    fine, steps = problem.replace(rtol=1e-11), 1e-4 * np.eye(7)
    exact = (fine.log_posterior(points[0] + steps) - fine.log_posterior(points[0] - steps)) / 2e-4
    np.testing.assert_allclose(gradients[0], exact, atol=1e-4 * abs(exact).max())


def test_a_start_that_blows_up_is_counted_and_survived():
    times = np.linspace(0.1, 1, 10)
    data = pd.DataFrame({"time": times, "A": (1 + 0.01 * np.sin(50 * times)) / (1 - times / 2)})
    problem = tk.Problem(tk.parse_reactions("2 A -> 3 A ; k\nk = 5\nA = 1"), data)
    assert problem.log_posterior([np.log(2)]) == -np.inf
    fit = tk.fit(problem, seed=0)
    assert fit.values["k"] == pytest.approx(0.5, rel=0.02)
    assert fit.failures > 0
    assert "integrations failed" in repr(fit)


def test_a_decay_to_nothing_gives_no_nan():
    data = pd.DataFrame({"time": [1, 2, 10, 100], "A": [0.37, 0.13, 4.6e-5, "<1e-6"]})
    problem = tk.Problem(tk.parse_reactions("A -> ; k\nA = 1"), data)
    assert np.isfinite(problem.log_posterior([[5, -3]]))
    assert tk.fit(problem, seed=0).values["k"] == pytest.approx(1, rel=0.01)


def test_data_that_span_forty_decades():
    times = np.array([1, 10, 100])
    data = pd.DataFrame({"time": times, "A": np.exp(-times) * [1.01, 0.99, 1.01]})
    fit = tk.fit(tk.Problem(tk.parse_reactions("A -> B ; k\nA = 1"), data), "mode", seed=0)
    assert fit.values["k"] == pytest.approx(1, rel=1e-3)


def test_zeros_under_lognormal_noise():
    net = tk.parse_reactions("A -> B ; k\nA = 1")
    data = pd.DataFrame({"time": [0, 1, 2], "B": [0, 0.6, 0.9]})
    assert tk.Problem(net, data).log_posterior([0]) == tk.Problem(net, data[1:]).log_posterior([0])
    with pytest.raises(tk.ThermokinError, match=r'row 1: B is 0, .*noise="normal".*<0.01'):
        tk.Problem(net, data.assign(B=[0, 0, 0.9]))
    with pytest.raises(
        tk.ThermokinError, match=r"row 0: B is 0\.1, but the model makes it exactly 0"
    ):
        tk.Problem(net, data.assign(B=[0.1, 0.6, 0.9]))


def test_a_uniform_prior_is_uniform_and_says_that_it_holds_the_parameter():
    net = tk.parse_reactions("A -> B ; k\nC -> ; 1\nC = 1")
    data = pd.DataFrame({"time": [1, 2], "C": [0.4, 0.1]})
    fit = tk.fit(tk.Problem(net, data, priors={"k": tk.Uniform(1, 100)}, estimate=["k"]), seed=0)
    assert fit.draws["k"].median() == pytest.approx(50.5, abs=3)
    assert fit.summary().role["k"] == "free, held by prior"


def test_noise_free_data_give_the_constants_back():
    fit = tk.fit(synthetic("A <-> B ; 1, 2\nB -> C ; 3\nA = 1", [0.1, 0.3, 1, 3], sigma=0), seed=0)
    np.testing.assert_allclose(fit.values, [1, 2, 3], rtol=1e-5)
    assert fit.converged


def test_a_fit_at_its_budget_says_so():
    fit = tk.fit(tk.Problem(SQUARE, DATA, CONDITIONS), seed=0, budget=2000)
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    assert "NOT CONVERGED" in fit._repr_html_()


def test_bounds_hold_for_dependent_constants_and_fixed_ones_stay():
    priors = {"kr_ba": tk.Bounds(0.005, 1), "kf_a": 4e5, "kr_b / kf_b": tk.Normal(2e-7, 1e-9)}
    fit = tk.fit(tk.Problem(SQUARE, DATA, CONDITIONS, priors=priors), seed=0)
    assert fit.summary().role["kr_ba"] == "dependent"
    assert fit.draws["kr_ba"].min() >= 0.005
    assert fit.values["kr_ba"] == pytest.approx(0.005, rel=1e-5)
    assert "kf_a" not in fit.draws
    assert (fit.draws.kr_b / fit.draws.kf_b).std() == pytest.approx(1e-9, rel=0.1)
    assert tk.audit(fit.network).verdict == "consistent"


def test_mem_finds_the_mode_and_spread_of_the_papers_posterior():
    net, conditions = examples.model("egf_erk"), examples.EGF_ERK_CONDITIONS
    data = tk.synthetic_data(net, examples.EGF_ERK_TIMES, conditions, seed=0)
    priors = tk.paper_priors(net, tk.Arrhenius.from_range(-17, -3, -7), tk.InverseGamma(3, 1))
    problem = tk.Problem(net, data, conditions, priors=priors)
    mem, auto = tk.fit(problem, "mem", seed=0), tk.fit(problem, seed=0)
    assert mem.evaluations == pytest.approx(70_000, rel=0.001)
    assert 0 <= problem.log_posterior(auto.mode) - problem.log_posterior(mem.mode) < 0.5
    assert mem.d_criterion == pytest.approx(auto.d_criterion, abs=0.2)


def test_an_enzyme_law_keeps_its_haldane_relation():
    text = """
    enzyme: S <-> P ; rate = (vf * S / ks - vr * P / kp) / (1 + S / ks + P / kp)
    slow:   S <-> P ; 0.02, 0.005
    vf = 2
    ks = 1
    vr = 1
    kp = 2
    """
    net = tk.parse_reactions(text)
    conditions = {"s": {"S": 9}, "p": {"P": 9}, "low": {"S": 0.5}}
    data = tk.synthetic_data(net, np.geomspace(0.1, 20, 9), conditions, sigma=0.02, seed=0)
    fit = tk.fit(tk.Problem(net, data, conditions, priors={"kf_slow": 0.02}), seed=0)
    np.testing.assert_allclose(fit.draws.eval("vf * kp / (vr * ks) * kr_slow"), 0.02)
    assert covers(fit, net.parameters).all()


def test_doses_washout_equilibrium_and_unknown_amounts():
    net = tk.parse_reactions("R + $L <-> RL ; kon, koff\nkon = 2\nkoff = 0.5\nR = 3")
    conditions = {f"dose {dose}": {"L": dose} for dose in (0.05, 0.2, 1, 5)}
    observables = {"signal": "RL + background"}
    truth = {"signal": "RL + 0.4"}
    doses = tk.synthetic_data(net, np.inf, conditions, truth, 0.02, replicates=3, seed=0)
    washed = {
        "washed": [tk.Period(-np.inf, {"L": 1}), tk.Period(0, {"L": 0}), tk.Period(4, {"L": 1})]
    }
    course = tk.synthetic_data(net, np.arange(0, 7, 0.5), washed, truth, 0.02, seed=1)
    guess = net.with_values({"R": 100, "kon": 0.01})
    problem = tk.Problem(
        guess, pd.concat([doses, course]), conditions | washed, observables, ["kon", "koff", "R"]
    )
    fit = tk.fit(problem, seed=0)
    np.testing.assert_allclose(fit.values, [2, 0.5, 3, 0.4], rtol=0.05)
    kd = fit.derive({"Kd": "koff / kon"}).loc["Kd"]
    assert 0.22 < kd["lower"] < kd["mode"] < kd["upper"] < 0.28
    band = fit.predict([np.inf], {"new": {"L": 0.25}}, "signal").to_numpy().ravel()
    assert band[1] < band[0] < band[2]
    assert band[0] == pytest.approx(1.9, rel=0.03)
    for kind in ("fit", "residuals", "priors", "pairs", "traces", "starts"):
        assert len(fit.plot(kind).data)


def test_ratios_to_a_reference_condition():
    net = tk.parse_reactions("A -> ; k\nk = 0.5\nA = 1")
    times = np.array([1.0, 2, 3])
    data = pd.DataFrame(
        {"condition": "fast", "time": times, "A": np.exp(-1.5 * times) * [1.01, 0.99, 1]}
    )
    conditions = {"control": {}, "fast": {"k": "4 * k"}}
    problem = tk.Problem(
        net.with_values({"k": 9}), data, conditions, estimate=["k"], relative_to="control"
    )
    assert tk.fit(problem, "mode", seed=0).values["k"] == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize("kind", ["lognormal", "loglaplace"])
def test_a_noise_level_for_each_observable(kind):
    net = tk.parse_reactions("A -> B ; k\nk = 0.5\nA = 1")
    times = np.linspace(0.1, 4, 150)
    parts = [
        tk.synthetic_data(net, times, None, {s: s}, sigma, seed=1)
        for s, sigma in [("A", 0.02), ("B", 0.3)]
    ]
    fit = tk.fit(tk.Problem(net, pd.concat(parts), noise=tk.Noise(kind, each=True)), seed=0)
    expected = np.array([0.02, 0.3]) * (1 if kind == "lognormal" else (2 / np.pi) ** 0.5)
    np.testing.assert_allclose(fit.noise.loc[["sigma_A", "sigma_B"], "mode"], expected, rtol=0.15)
    assert (fit.noise.lower < fit.noise["mode"]).all()
    assert fit.d_criterion == pytest.approx(2 * np.log(fit.summary().rmse["k"]))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_arviz_prefers_the_true_model():
    import arviz

    data = synthetic("A <-> B ; 1, 0.3\nA = 1", np.linspace(0.2, 3, 15), sigma=0.1).data
    fits = {
        arrow: tk.fit(tk.Problem(tk.parse_reactions(f"A {arrow} B\nA = 1"), data), seed=0)
        for arrow in ("->", "<->")
    }
    assert arviz.compare({name: fit.to_arviz() for name, fit in fits.items()}).index[0] == "<->"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"data": DATA.replace("RAB", "RBA")},
            "row 4: 'RBA' is not a species or observable. Did you",
        ),
        ({"data": DATA.replace("a_rich", "a rich")}, "Did you mean 'a_rich'"),
        ({"conditions": None}, "nothing says how they differ"),
        ({"conditions": CONDITIONS | {"a_rich": {"Rr": 1}}}, "condition 'a_rich': 'Rr' is not"),
        ({"conditions": CONDITIONS | {"a_rich": {"kf_a": 1}}}, "puts a cycle out of balance"),
        ({"estimate": ["kf_x"]}, "estimate: 'kf_x' is not"),
        ({"priors": {"kf_x": tk.LogNormal(1)}}, "Did you mean 'kf_"),
        ({"priors": {"kf_a": (1, 2)}}, "is not a number, or a prior"),
        ({"observables": {"y": "RAb + RA"}}, "Did you mean 'RAB'"),
        ({"observables": ["RA"]}, "give observables as {name: formula}"),
        ({"priors": [tk.LogNormal(1)]}, "give priors as {name: prior}"),
        ({"net": "model.txt"}, "expected a Network, not str. Use read_model"),
        ({"noise": "gauss"}, "not a kind of noise"),
        ({"driven": ["c"]}, "'c' is not a reaction"),
    ],
)
def test_bad_problems_are_named(options, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.Problem(**{"net": SQUARE, "data": DATA, "conditions": CONDITIONS} | options)


def test_the_measured_epo_receptor_data(shared, tmp_path):
    (path,) = (shared / "data/measured/becker-epor").glob("measurementData*")
    table = pd.read_csv(path, sep="\t")[["time", "observableId", "measurement"]]
    net = tk.read_model(shared / "data/biomodels/BIOMD0000000271.xml")
    table.to_csv(tmp_path / "epo.tsv", sep="\t", index=False)
    observables = {
        "Epo_ext_cpm": "scale * (Epo + dEpoe) + offset",
        "Epo_mem_cpm": "scale * Epo_EpoR + offset",
        "Epo_int_cpm": "scale * (Epo_EpoRi + dEpoi) + offset",
    }
    estimate = ["kt", "kon", "ke", "kex", "kdi", "kde", "Epo"]
    noise = tk.Noise("normal", each=True)
    fit = tk.fit(
        tk.Problem(net, tmp_path / "epo.tsv", None, observables, estimate, noise=noise), seed=0
    )
    residuals = fit.residuals()
    assert fit.converged
    assert np.corrcoef(residuals.value, residuals.prediction)[0, 1] > 0.995
    assert fit.values["ke"] == pytest.approx(net.parameters["ke"], rel=0.3)


@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_the_gradient_through_ratios_and_formulas_for_the_noise(kind):
    net = tk.parse_reactions("A -> B ; k\nA = 1\nk = 1")
    conditions = {"a": {}, "b": {"B": 1}}
    data = pd.DataFrame({"condition": "b", "time": [0.5, 1, 2], "B": [3.4, 2.7, 2.1]})
    noise = tk.Noise(kind, "0.1 + level * B")
    problem = tk.Problem(net, data, conditions, noise=noise, relative_to="a", rtol=1e-11)
    point, steps = np.array([0.3, -1.0]), 1e-4 * np.eye(2)
    exact = (problem.log_posterior(point + steps) - problem.log_posterior(point - steps)) / 2e-4
    np.testing.assert_allclose(problem.log_posterior_and_gradient(point)[1], exact, rtol=1e-5)


@pytest.mark.parametrize("scaled", ["k", "copy"])
def test_a_constant_that_every_condition_scales_is_estimated(scaled):
    net, factors = tk.parse_reactions("A -> ; k\nk = 1\ncopy = k\nA = 1"), {"low": 0.1, "high": 3}
    rows = [(c, t, math.exp(-2 * f * t)) for c, f in factors.items() for t in (0.5, 1)]
    data = pd.DataFrame(rows, columns=["condition", "time", "A"])
    problem = tk.Problem(net, data, {c: {"k": f"{f} * {scaled}"} for c, f in factors.items()})
    assert tk.fit(problem, "mode", seed=0).values["k"] == pytest.approx(2, rel=1e-3)
    assert not problem.replace(conditions={c: {"k": f} for c, f in factors.items()}).estimated


@pytest.mark.parametrize(
    ("values", "change", "is_balanced"),
    [
        ({}, {"k2": 5}, False),
        ({}, {"k1": 5}, True),
        ({}, [tk.Period(1, {"k1": 5})], False),
        ({}, [tk.Period(1, {"Kd": 5})], True),
        ({}, [tk.Period(0, {"f": 5}), tk.Period(1, {"k1": "f * k1", "k2": "5 * k2"})], True),
        ({}, [tk.Period(0, {"f": 5}), tk.Period(1, {"k1": "f * k1"})], False),
        ({"k5": 0, "k6": 0}, {"k5": 1, "k6": 2}, False),
    ],
)
def test_a_condition_is_refused_if_it_keeps_a_cycle_turning(values, change, is_balanced):
    text = "A <-> B ; k1, k2\nB <-> C ; k3, k4\nC <-> A ; k5, k6\nk2 = Kd * k1\n"
    ones = [f"{name} = 1" for name in ("A", "Kd", "f", "k1", "k3", "k4", "k5", "k6")]
    net = tk.parse_reactions(text + "\n".join(ones)).with_values(values)
    conditions = {"wild": {}, "mutant": change}
    flux = tk.simulate(net, [100], conditions, report="r1")
    assert (abs(flux).max() < 1e-4) == is_balanced
    data = pd.DataFrame({"condition": ["wild", "mutant"], "time": 2, "A": 0.4})
    if is_balanced:
        assert len(tk.Problem(net, data, conditions).constraints.cycles) == 1
    else:
        with pytest.raises(tk.ThermokinError, match="puts a cycle out of balance"):
            tk.Problem(net, data, conditions)


@pytest.mark.parametrize("start", [0, 1, 1e-9])
def test_ratios_after_a_late_stimulus_and_a_long_decay(start):
    net = tk.parse_reactions(f"-> X ; made\nX -> ; k\nmade = 0\nk = 2\nX = {start}")
    ends, times = {"control": 2, "long": 4}, np.array([5.0, 10, 20])
    conditions = {
        name: [tk.Period(1, {"made": start or 1}), tk.Period(end, {"made": 0})]
        for name, end in ends.items()
    }
    control, long = (bool(start) + (np.exp(0.7 * t) - np.exp(0.7)) / 0.7 for t in ends.values())
    data = pd.DataFrame({"condition": "long", "time": times, "X": long / control})
    problem = tk.Problem(net, data, conditions, estimate=["k"], relative_to="control")
    assert tk.fit(problem, "mode", seed=0).values["k"] == pytest.approx(0.7, rel=2e-3)


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_ratios_with_a_scale_and_a_background_in_any_unit(unit):
    net = tk.parse_reactions(f"R + $L <-> RL ; kon, koff\nR = {unit}")
    doses, times = {"control": 1, "low": 0.3, "high": 4}, np.array([0.1, 0.3, 1, 2, 5])
    signal = {
        name: 100 * x / (x + 0.25) * -np.expm1(-(2 * x + 0.5) * times) + 3
        for name, x in doses.items()
    }
    data = pd.concat(
        pd.DataFrame({"condition": name, "time": times, "y": signal[name] / signal["control"]})
        for name in ("low", "high")
    )
    conditions = {name: {"L": x * unit} for name, x in doses.items()}
    observables = {"y": "scale * RL + background"}
    problem = tk.Problem(net, data, conditions, observables, relative_to="control")
    kon, koff, scale, background = tk.fit(problem, "mode", seed=0).values
    found = [kon * unit, koff, background / (scale * unit)]
    np.testing.assert_allclose(found, [2, 0.5, 0.03], rtol=0.01)


DECAY = tk.parse_reactions("A -> B ; k\nk = 1\nA = 1")


def predicted(fit, *arguments):
    return fit.predict(*arguments).sel(estimate="mode").to_numpy().squeeze()


def test_predictions_reach_as_deep_as_the_data():
    times = np.array([1, 5, 10, 20, 28.0])
    fit = tk.fit(tk.Problem(DECAY, {"time": times, "A": 1.02 * np.exp(-times)}), "mode", 0)
    exact = np.exp(-fit.values["k"] * times)
    np.testing.assert_allclose(predicted(fit, times, None, "A"), exact, rtol=1e-3)


def test_what_was_measured_as_a_ratio_is_predicted_as_one():
    data = {"condition": ["up"] * 3, "time": [1, 2, 3], "y": [2.1, 1.9, 2.0]}
    conditions = {"control": {}, "up": {"A": "f"}}
    problem = tk.Problem(DECAY, data, conditions, {"y": "3 * B"}, ["f"], relative_to="control")
    fit = tk.fit(problem, "mode", 0)
    np.testing.assert_allclose(predicted(fit, [2], None, "y"), [1, fit.values["f"]], rtol=1e-4)
    new = predicted(fit, [2, 0], {"new": {"A": 5}}, np.array(["y", "B", "y"]))
    np.testing.assert_allclose(new, [[5, 5 - 5 * np.exp(-2), 5], [np.nan, 0, np.nan]], rtol=1e-4)
    with pytest.raises(tk.ThermokinError, match="draws must be"):
        fit.predict([1], draws=0)


def test_a_species_that_is_an_amount_is_one_in_data_and_predictions():
    net = tk.parse_reactions("A -> ; rate = k * A\nk = 1\nA = 8\ncell = 4")
    amount = replace(net.species_details[0], compartment="cell", is_amount=True)
    net, times = replace(net, species_details=(amount,), compartments=("cell",)), np.arange(1, 4)
    exact = 8 * np.exp(-times)
    for observables in (None, {"y": "A"}):
        data = tk.synthetic_data(net, times, None, observables, sigma=1e-4, seed=0)
        np.testing.assert_allclose(data["value"], exact, rtol=1e-3)
        fit = tk.fit(tk.Problem(net, data, None, observables), "mode", 0)
        np.testing.assert_allclose(predicted(fit, times, None, data.observable[0]), exact, 1e-3)


def test_curves_begin_with_their_own_experiment():
    conditions = {"early": {}, "late": [tk.Period(2, is_first=True)]}
    data = {"condition": ["early"] * 2 + ["late"] * 2, "time": [0.5, 1, 3, 4]}
    problem = tk.Problem(DECAY, data | {"A": [0.6, 0.37, 0.36, 0.14]}, conditions)
    fit = tk.fit(problem, "mode", 0)
    for series, start in zip(curves(fit), (0, 2), strict=True):
        exact = np.exp(-fit.values["k"] * (series.times - start))
        np.testing.assert_allclose(series.lines[0], exact, rtol=1e-2)


def test_a_lone_time_is_drawn_at_that_time_beside_a_dense_series():
    times = np.linspace(1, 100, 80)
    rows = [(t, "B", 1 - np.exp(-t)) for t in times] + [(2.5, "A", 0.08)]
    data = pd.DataFrame(rows, columns=["time", "observable", "value"])
    fit = tk.fit(tk.Problem(DECAY, data), "mode", 0)
    drawn = fit.plot(observables=["A"]).data[0].y[0]
    assert drawn == pytest.approx(np.exp(-2.5 * fit.values["k"]), rel=1e-2)


def test_rounding_in_a_fixed_cycle_does_not_reject_balance():
    net = tk.parse_reactions(
        "a: A <-> B ; 1, 2\nb: B <-> C ; 3, 1\nc: C <-> A ; 2, 3\nA = 1\n"
        "d: C <-> D ; 0.3, 0.7\ne: D <-> E ; 0.7, 1.1\nf: E <-> C ; 1.1, 0.3"
    )
    problem = tk.Problem(net, tk.synthetic_data(net, [0.5, 1, 2, 4], sigma=0.05, seed=1))
    table = tk.check_balance(problem.replace(estimate=["kf_a", "kr_a"]), seed=0, method="mode")
    assert table["rejected"].to_dict() == {"a + b + c": False}
    with pytest.raises(tk.ThermokinError, match="no cycle"):
        tk.check_balance(problem.replace(estimate="A"))


def test_an_affinity_that_only_the_conditions_give_is_refused():
    text = "a: A <-> B ; 1, 2\nb: B <-> C ; 3, 1\nc: C <-> A ; on, off\nA = 1"
    blank, net = tk.parse_reactions(text), tk.parse_reactions(text + "\non = 2\noff = 3")
    conditions = {"fuelled": {"on": 40, "off": 3}}
    data = tk.synthetic_data(net, [0.1, 0.3, 1], conditions, sigma=0.05, seed=1)
    with pytest.raises(tk.ThermokinError, match="'fuelled' changes the affinity"):
        tk.check_balance(tk.Problem(net, data, conditions, balance=False))
    problem = tk.Problem(blank, data, conditions, balance=False)
    for call in (tk.check_balance, lambda p: tk.fit(p, "mode", 0).derive("off / kf_a")):
        with pytest.raises(tk.ThermokinError, match="off, which has no value"):
            call(problem)


def test_a_name_that_arviz_reserves_is_refused():
    fit = tk.fit(synthetic("A -> ; chain\nchain = 1\nA = 1", [1, 2, 3]), "mode", 0)
    with pytest.raises(tk.ThermokinError, match="'chain'"):
        fit.to_arviz()
