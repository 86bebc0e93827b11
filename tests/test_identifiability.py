"""Verdicts and profiles, on models whose answers are known in closed form or by brute force."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import chi2

import thermokin as tk
from thermokin import examples
from thermokin.cli.main import main
from thermokin.identify.likelihood import best_fits
from thermokin.identify.sensitivity import structure

FAST = "R + L <-> RL ; kon, koff\nR = 1\nL = 2\nkon = 200\nkoff = 100"
CHAIN = "A -> B ; k1\nB -> C ; k2\nA = 1\nk1 = 1\nk2 = 5"
ROUTES = "A -> ; k1\nA -> ; k2\nA = 1\nk1 = 1\nk2 = 2"
TIMES = np.geomspace(0.05, 3, 12)
SCALED = frozenset({"scale", "Epo", "Bmax", "kon"})


def problem_of(text, times=TIMES, seed=0, sigma=0.02, observables=None, **options):
    net = tk.parse_reactions(text)
    data = tk.synthetic_data(net, times, observables=observables, sigma=sigma, seed=seed)
    return tk.Problem(net, data, observables=observables, **options)


def verdicts(found):
    return {n: f"{v} {k}".strip() for n, v, k in found.verdicts[["verdict", "kind"]].itertuples()}


def egf_erk(seed, **options):
    net, conditions = examples.model("egf_erk"), examples.EGF_ERK_CONDITIONS
    data = tk.synthetic_data(net, examples.EGF_ERK_TIMES, conditions, seed=seed)
    return tk.Problem(net, data, conditions, **options)


@pytest.fixture(scope="module")
def epo():
    return tk.identifiability(examples.epo_problem(), seed=0)


def test_the_epo_model_is_the_published_one(shared):
    published = tk.read_model(shared / "data/biomodels/BIOMD0000000271.xml")
    ours = tk.simulate(examples.model("epo"), examples.EPO_TIMES)
    theirs = tk.simulate(published, examples.EPO_TIMES).sel(species=ours.species)
    assert np.allclose(ours, theirs, rtol=1e-4)


def test_the_epo_scale_relation_and_its_values(epo):
    assert epo.groups == epo.mota.groups == [SCALED]
    assert epo.rank == 9
    assert set(epo.verdicts["kind"][list(SCALED)]) == {"structural"}
    laws = {str(law.formula): law.value for law in epo.laws[SCALED]}
    truth = {"Bmax * scale": 516 * 5, "kon / scale": 0.00010496 / 5, "Epo * scale": 2030.19 * 5}
    assert laws == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("name", sorted(SCALED))
def test_fixing_any_member_resolves_the_epo_relation(epo, name):
    truth = {**examples.model("epo").start, "scale": 5.0}
    found = tk.identifiability(epo.fix({name: truth[name]}), seed=0, fits=50)
    assert found.groups == []
    assert set(found.verdicts["verdict"]) == {"determined"}
    assert dict(found.verdicts["value"][sorted(SCALED - {name})]) == pytest.approx(
        {n: truth[n] for n in SCALED - {name}}, rel=0.05
    )


@pytest.mark.study
@pytest.mark.parametrize(
    ("make", "groups"),
    [
        (lambda seed: examples.epo_problem(seed=seed), [SCALED]),
        (lambda seed: examples.epo_problem(0.1, seed), [SCALED]),
        (lambda seed: problem_of(FAST, [1, 2, 4, 8], seed), [{"kon", "koff"}]),
        (egf_erk, []),
    ],
    ids=["Epo", "noisy Epo", "fast equilibrium", "EGF/ERK"],
)
def test_groups_over_many_data_sets(make, groups, full_study):
    seeds = range(20 if full_study else 2)
    assert np.mean([tk.identifiability(make(s), s).groups == groups for s in seeds]) >= 0.9


@pytest.mark.parametrize("sigma", [0, 0.02])
def test_a_fast_equilibrium_gives_only_its_ratio(sigma):
    found = tk.identifiability(problem_of(FAST, [1, 2, 4, 8], 1, sigma), seed=0, fits=80)
    ((law,),) = found.laws.values()
    assert law.powers == {"kon": 1, "koff": -1}
    assert law.value == pytest.approx(2, rel=0.05)
    assert set(verdicts(found).values()) == {"determined only in combination practical"}
    early = tk.identifiability(problem_of(FAST, [0.001, 0.003, 0.01], 1, sigma), seed=0, fits=30)
    assert set(verdicts(early).values()) == {"determined"}


@pytest.mark.parametrize("is_paper", [False, True])
def test_thermodynamics_is_no_group(is_paper):
    priors = tk.paper_priors(
        examples.model("egf_erk"), tk.Arrhenius(-5.1, 1.9, 0.74), tk.InverseGamma(3, 1)
    )
    found = tk.identifiability(egf_erk(0, priors=priors if is_paper else None), seed=0, fits=30)
    expected = {f"k{i}": "determined" for i in range(1, 19)}
    assert verdicts(found) == expected | dict.fromkeys(["k8", "k14"], "set by thermodynamics")
    assert found.resolve() is found
    assert "No parameters are related" in found.plot("groups").to_json()


def test_a_prior_hides_nothing_but_a_measured_formula_counts():
    tight = tk.identifiability(problem_of(ROUTES, priors={"k1": tk.LogNormal(1, 1.01)}), 0, fits=60)
    assert tight.groups == [{"k1", "k2"}]
    assert tight.laws[tight.groups[0]] == []
    measured = problem_of(ROUTES, priors={"k2 / k1": tk.LogNormal(2, 1.1)})
    assert set(verdicts(tk.identifiability(measured, 0, fits=30)).values()) == {"determined"}


def test_parameters_without_effect():
    found = tk.identifiability(problem_of(CHAIN, observables={"A": "A"}), 0, fits=50)
    assert verdicts(found) == {"k1": "determined", "k2": "without effect structural"}
    assert list(found.suggestions) == ["k2"]
    slow = problem_of(CHAIN.replace("k2 = 5", "k2 = 1e-6"), observables={"A": "A", "B": "B"})
    assert verdicts(tk.identifiability(slow, 0, fits=50))["k2"] == "without effect practical"


def test_rounding_errors_add_no_rank():
    # Where A has nearly gone, its logarithm magnifies the solver's rounding, which k2 does move.
    problem = problem_of(CHAIN, observables={"A": "A"})
    tops = best_fits(problem, np.random.SeedSequence(0), 8, 1, None)
    assert {structure(tops, np.random.default_rng(seed))[0] for seed in range(50)} == {1}


def test_separate_optima():
    found = tk.identifiability(problem_of(CHAIN, observables={"C": "C"}), 0, fits=30)
    assert set(verdicts(found).values()) == {"in separate optima"}
    assert found.groups == []
    assert np.allclose(np.sort(found.optima["k1"]), [1, 5], rtol=0.1)
    ends = found.profile("k1").intervals.loc["k1"]
    assert 0.9 < ends["lower"] < 1.1
    assert 4.5 < ends["upper"] < 5.5


def test_a_bound():
    found = tk.identifiability(problem_of(CHAIN, priors={"k1": tk.Bounds(0, 0.9)}), 0, fits=30)
    assert verdicts(found) == {"k1": "at a bound", "k2": "determined"}
    assert found.profile("k1").intervals["upper"]["k1"] == pytest.approx(0.9)


def test_resolve_iterates_until_nothing_is_open():
    problem = problem_of(
        ROUTES + "\nA -> ; k3\nk3 = 1\nB -> C ; k4\nk4 = 1", observables={"A": "A"}
    )
    found = tk.identifiability(problem, 0, fits=60).resolve()
    assert set(found.fixed) == {"k2", "k3", "k4"}
    assert verdicts(found) == {"k1": "determined"}
    total = found.verdicts["value"]["k1"] + found.fixed["k2"] + found.fixed["k3"]
    assert total == pytest.approx(4, rel=0.01)


def test_units_change_no_verdict():
    tiny = "R + L <-> RL ; kon, koff\nR = 1e-12\nL = 2e-12\nkon = 2e11\nkoff = 0.1"
    (law,) = tk.identifiability(problem_of(tiny, [1e3, 2e3, 4e3, 8e3]), 0, fits=60).laws[
        frozenset({"kon", "koff"})
    ]
    assert law.value == pytest.approx(2e12, rel=0.05)


def test_results_do_not_depend_on_workers_or_executor():
    problem = problem_of(FAST, [1, 2, 4, 8])
    alone = tk.identifiability(problem, 5, fits=40, starts=8, workers=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for options in ({"workers": 2}, {"executor": pool}):
            found = tk.identifiability(problem, 5, fits=40, starts=8, **options)
            pd.testing.assert_frame_equal(found.fits, alone.fits)
            assert found.mota.sets == alone.mota.sets
            pd.testing.assert_frame_equal(
                found.profile(**options).intervals, alone.profile(workers=1).intervals
            )


@pytest.mark.parametrize("level", [0.68, 0.95, 0.999])
def test_the_profile_of_a_linear_model_is_its_parabola(level):
    # ln A = -(k1 + k2) t is linear in the sum, which is all that the data see.
    problem = problem_of(ROUTES, sigma=0.3, noise=tk.Noise("lognormal", 0.3))
    best = -(np.log(problem.data["value"]) * TIMES).sum() / (TIMES**2).sum()
    half = 0.3 * (chi2.ppf(level, 1) / (TIMES**2).sum()) ** 0.5
    ends = tk.profile(problem, ["k1 + k2", "k1", "k1 - k2"], 0, level=level).intervals
    assert np.allclose(ends.loc["k1 + k2"], [best, best - half, best + half], rtol=1e-3)
    assert ends["lower"]["k1"] == 0
    assert ends["upper"]["k1"] == pytest.approx(best + half, rel=0.01)
    assert np.allclose(
        ends.loc["k1 - k2", ["lower", "upper"]], [-best - half, best + half], rtol=0.02
    )


def test_a_profile_matches_brute_force_on_the_closed_form():
    problem = problem_of(CHAIN, sigma=0.3, observables={"B": "B", "C": "C"})
    logs = np.log(problem.data.pivot(index="time", columns="observable", values="value").to_numpy())

    def cost(k1, k2):
        a = np.exp(-k1 * TIMES)
        b = k1 / (k2 - k1) * (np.exp(-k1 * TIMES) - np.exp(-k2 * TIMES))
        return logs.size / 2 * np.log(((np.log([b, 1 - a - b]).T - logs) ** 2).sum())

    def profiled(ratio):
        return minimize_scalar(lambda k: cost(k, ratio * k), bounds=(0.3, 3), method="bounded").fun

    best = minimize_scalar(profiled, bounds=(2, 15), method="bounded")
    ends = [brentq(lambda r: profiled(r) - best.fun - 1.9207, best.x, far) for far in (2, 15)]
    found = tk.profile(problem, {"ratio": "k2 / k1"}, 0)
    assert np.allclose(found.intervals.loc["ratio"], [best.x, *ends], rtol=3e-3)
    curve = found.curves["ratio"]
    assert np.allclose(curve, [profiled(ratio) - best.fun for ratio in curve.index], atol=0.01)


def test_a_dependent_profile_stays_balanced_and_ignores_the_spelling():
    net = examples.model("binding_square")
    conditions = examples.BINDING_SQUARE_CONDITIONS
    data = tk.synthetic_data(net, examples.BINDING_SQUARE_TIMES, conditions, sigma=0.2, seed=0)
    orders = [list(net.parameters), list(net.parameters)[::-1]]
    first, second = (tk.Problem(net, data, conditions, estimate=order) for order in orders)
    (name,) = first.constraints.dependent
    assert name in second.free
    found = tk.profile(first, name, 0)
    assert np.allclose(found.intervals, tk.profile(second, name, 0).intervals, rtol=3e-3)
    for _, values in found.paths[name].iloc[[0, -1]].iterrows():
        assert tk.audit(net.with_values(dict(values))).cycles["fold"].max() == pytest.approx(1)


def test_a_parameter_that_may_be_negative():
    net = tk.parse_reactions("A -> ; 1\nA = 1")
    data = tk.synthetic_data(
        net, TIMES, observables={"y": "A - 0.01"}, sigma=0.05, noise="normal", seed=0
    )
    problem = tk.Problem(
        net, data, None, {"y": "A + b"}, ["b"], {"b": tk.Uniform(-1, 1)}, tk.Noise("normal", 0.05)
    )
    mean = (data["value"] - np.exp(-TIMES)).mean()
    half = 1.96 * 0.05 / len(TIMES) ** 0.5
    found = tk.identifiability(problem, 0, fits=30)
    assert verdicts(found) == {"b": "determined"}
    assert np.allclose(found.profile().intervals, [mean, mean - half, mean + half], atol=5e-4)


@pytest.mark.parametrize(
    "prior", [tk.Normal(3, 0.01), tk.Normal(0, 1e6), tk.Uniform(0, 1e6), tk.Uniform(-1e6, 1e6)]
)
def test_the_width_of_a_linear_prior_changes_no_verdict(prior):
    net = tk.parse_reactions("A -> ; 1\nA = 1")
    data = tk.synthetic_data(net, TIMES, observables={"y": "3 * A"}, sigma=0.05, seed=0)
    noise = tk.Noise("lognormal", 0.05)
    problem = tk.Problem(net, data, None, {"y": "s * A"}, ["s"], {"s": prior}, noise)
    found = tk.identifiability(problem, 0, fits=30)
    assert verdicts(found) == {"s": "determined"}
    mean, half = (np.log(data["value"]) + TIMES).mean(), 1.96 * 0.05 / len(TIMES) ** 0.5
    assert np.allclose(found.profile().intervals, np.exp([mean, mean - half, mean + half]), 1e-3)


@pytest.mark.parametrize("truth", [0.02, -0.02])
def test_a_uniform_prior_counts_as_its_bounds(truth):
    net = tk.parse_reactions("A -> ; k\nA = 1\nk = 1")
    data = tk.synthetic_data(net, [0.1, 0.5, 1, 1.5], None, {"y": f"A + {truth}"}, 0.05, seed=1)
    uniform, bounded = (
        tk.identifiability(tk.Problem(net, data, None, {"y": "A + b"}, None, {"b": p}), 0, fits=30)
        for p in (tk.Uniform(0, 1), tk.Bounds(0, 1))
    )
    assert verdicts(uniform) == verdicts(bounded)
    assert verdicts(uniform)["b"] == "without effect practical"
    ends = [found.profile("b").intervals[["lower", "upper"]] for found in (uniform, bounded)]
    assert np.allclose(*ends, rtol=0.01)


def test_a_wide_prior_does_not_make_a_fast_equilibrium_structural():
    priors = dict.fromkeys(["kon", "koff"], tk.Uniform(0, 1e9))
    found = tk.identifiability(problem_of(FAST, [1, 2, 4, 8], 1, priors=priors), 0, fits=60)
    assert set(verdicts(found).values()) == {"determined only in combination practical"}


@pytest.mark.parametrize("prior", [tk.Uniform(0, 1000), tk.Normal(0, 1000)])
def test_a_tiny_value_under_a_wide_linear_prior(prior):
    text = "S -> P ; rate = v * S / (km + S)\nv = 1e-9\nkm = 2e-9\nS = 5e-9"
    plain = problem_of(text, [1, 3, 6, 9, 12] * 3, 1, 0.05, {"S": "S"})
    wide, ends = plain.replace(priors={"km": prior}), tk.profile(plain, "km", 0).intervals
    found = tk.identifiability(wide, 0, fits=30)
    assert set(verdicts(found).values()) == {"determined"}
    assert np.allclose(found.profile("km").intervals, ends, rtol=1e-3, atol=0)
    value, lower, upper = ends.loc["km"]
    for start in ("model", "random"):
        fit = tk.fit(wide, "mode", 0, start=start)
        assert fit.values["km"] / value == pytest.approx(1, rel=1e-3)
        assert fit.draws["km"].std() / (upper - lower) == pytest.approx(1 / 3.92, rel=0.15)


def test_a_logarithm_has_the_open_ends_of_its_argument():
    text = "A <-> B ; kf, kr\nkf = 1e9\nkr = 1e5\nA = 1"
    problem = problem_of(text, np.array([0.2, 0.5, 1, 1.5, 2] * 2) / 1e9, 2, 0.05, {"A": "A"})
    logs = ["ln(kr / kf)", "2.479 * ln(kf / kr)", "log10(kr)", "ln(1 + kr / kf)", "ln(kf)"]
    ends = tk.profile(problem, ["kr / kf", "kr", "kf", *logs], 0).intervals[["lower", "upper"]]
    ratio, kr, kf = ends.to_numpy()[:3]
    assert ratio[0] == kr[0] == 0
    with np.errstate(divide="ignore"):
        expected = [np.log(ratio), -2.479 * np.log(ratio[::-1]), np.log10(kr), np.log1p(ratio)]
    assert np.allclose(ends.loc[logs], [*expected, np.log(kf)], atol=0.03)
    bounded = problem.replace(priors={"kr": tk.Bounds(1e5)})
    assert tk.profile(bounded, "log10(kr)", 0).intervals["lower"].item() == pytest.approx(5)


def test_the_logarithm_of_a_ratio_is_closed_where_both_constants_are_open():
    quantities = ["koff / kon", "ln(koff / kon)", "ln(kon)"]
    ends = tk.profile(problem_of(FAST, [1, 2, 4, 8], 1), quantities, 0).intervals.to_numpy()
    assert np.allclose(ends[1], np.log(ends[0]), atol=1e-3)
    assert ends[2, 2] == np.inf


@pytest.mark.study
def test_profile_intervals_cover_the_truth(full_study):
    covered = []
    for seed in range(200 if full_study else 2):
        ends = tk.profile(problem_of(CHAIN, seed=seed, sigma=0.2), seed=seed, starts=2).intervals
        covered += ((ends["lower"] < [1, 5]) & (ends["upper"] > [1, 5])).tolist()
    assert abs(np.mean(covered) - 0.95) < 3 * (0.95 * 0.05 / len(covered)) ** 0.5


def test_plots(epo):
    assert len(epo.plot("groups").data) == 3
    assert len(epo.plot("transforms").data) == 5
    assert sum(len(trace.x) for trace in epo.plot().data) == 10 * (len(epo.fits) + 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda epo: tk.identifiability(epo.problem.network), "a Problem or a Fit"),
        (lambda epo: tk.identifiability(epo.problem, fits=3), "fits"),
        (lambda epo: tk.identifiability(epo.problem, fits=10**6), "limits"),
        (lambda epo: tk.identifiability(epo.problem, starts=10**6), "starts"),
        (lambda epo: tk.identifiability(epo.problem, thresholds="loose"), "thresholds"),
        (lambda epo: epo.profile("konn"), "Did you mean 'kon'"),
        (lambda epo: epo.profile("2"), "no estimated parameter"),
        (lambda epo: epo.profile("ln(-ke)"), "not a number"),
        (lambda epo: epo.profile(level=95), "level"),
        (lambda epo: epo.profile(span=0), "span"),
        (lambda epo: epo.fix({"dEpoi": 1}), "an estimated parameter"),
        (lambda epo: epo.plot("pairs"), "kind of plot"),
    ],
)
def test_bad_input_is_refused(epo, call, message):
    with pytest.raises(tk.ThermokinError, match=message):
        call(epo)


def test_the_command(tmp_path, capsys):
    problem = problem_of(FAST, [1, 2, 4, 8])
    names = ("model.txt", "data.csv", "fit.nc", "fits.csv")
    model, data, saved, table = (str(tmp_path / name) for name in names)
    (tmp_path / "model.txt").write_text(FAST)
    problem.data.to_csv(data, index=False)
    assert main(["identify", model, data, "--fits", "50", "--resolve"]) == 0
    output = capsys.readouterr().out
    assert "only kon / koff = " in output
    assert "Fixed: koff" in output

    tk.fit(problem, "mode", 0).save(saved)
    assert main(["identify", saved, "--fits", "50", "--csv", "--profile", "kon"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["upper"].item() == np.inf

    tk.identifiability(problem, 0, fits=50).fits.reset_index(drop=True).to_csv(table)
    assert main(["identify", table, "--csv"]) == 0
    assert set(pd.read_csv(io.StringIO(capsys.readouterr().out))["related"]) == {"kon, koff"}
    for words in (
        [table, "--resolve"],
        [table, "--profile"],
        [table, "--fits", "0"],
        [saved, data],
        [model],
        [data],
    ):
        assert main(["identify", *words]) == 2
        assert capsys.readouterr().err.count("\n") == 1
