"""Priors, likelihoods and diagnostics, against SciPy, quadrature and ArviZ."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import thermokin as tk
from thermokin.inference import priors as p
from thermokin.inference.diagnostics import diagnose

DECAY = tk.parse_reactions("A -> B ; k\nA = 1\nk = 0.7")
TIMES = np.array([0.5, 1, 2, 3])
VALUES = np.array([0.75, 0.45, 0.3, 0.1])
TABLE = pd.DataFrame({"time": TIMES, "A": VALUES})


@pytest.mark.parametrize(
    "prior",
    [
        p.Arrhenius(-5.1, 1.9, 0.74),
        p.InverseGamma(3, 1),
        p.LogNormal(3, 5, lower=1, upper=50),
        p.Normal(2, 3, lower=0),
        p.Uniform(1, 100),
        p.LogUniform(1, 100),
        p.LogLaplace(1, 0.5),
        p.Cauchy(3, 1, lower=0, upper=30),
        p.Gamma(1.5, 2, 2),
    ],
    ids=repr,
)
def test_a_density_is_normalised_and_matches_its_quantiles(prior):
    ends = np.log([prior.quantile(q) for q in (1e-9, 0.3, 1 - 1e-9)])
    masses = [
        integrate.quad(prior.density_of_log, *pair, limit=200)[0] for pair in (ends[:2], ends[1:])
    ]
    assert masses == pytest.approx([0.3, 0.7], abs=1e-6)


def test_the_arrhenius_prior_is_a_normal_less_an_exponential():
    logs = np.linspace(-30, 15, 46)
    exact = stats.exponnorm(1.9 / 0.74, loc=5.1, scale=0.74).logpdf(-logs)
    np.testing.assert_allclose(
        np.log(p.Arrhenius(-5.1, 1.9, 0.74).density_of_log(logs)), exact, rtol=1e-8
    )


def test_the_recipes_of_the_paper():
    prior = tk.Arrhenius.from_range(-17, -3, -7)
    assert (prior.kappa0, prior.tau, prior.lam) == pytest.approx((-5.101, 1.899, 0.741), abs=1e-3)
    assert tk.InverseGamma.from_moments(0.5, 0.5) == tk.InverseGamma(3, 1)
    with pytest.raises(tk.ThermokinError, match="no Arrhenius prior"):
        tk.Arrhenius.from_range(-17, -3, -16)


@pytest.mark.parametrize(
    ("kind", "args"),
    [
        (p.Normal, (1, 0)),
        (p.LogNormal, (-1,)),
        (p.LogNormal, (1, 1)),
        (p.Uniform, (2, 1)),
        (p.LogUniform, (0, 1)),
    ],
)
def test_impossible_priors_are_refused(kind, args):
    with pytest.raises(tk.ThermokinError, match="not a distribution"):
        kind(*args)


@pytest.mark.parametrize(
    ("kind", "distribution"),
    [
        ("normal", lambda x: stats.norm(x, 0.2)),
        ("lognormal", lambda x: stats.lognorm(0.2, scale=x)),
        ("laplace", lambda x: stats.laplace(x, 0.2)),
        ("loglaplace", lambda x: stats.loglaplace(5, scale=x)),
    ],
)
def test_likelihoods_with_and_without_limits(kind, distribution):
    table = TABLE.assign(A=[">0.75", 0.45, "<0.3", "<0.1"])
    first, second, *rest = map(distribution, np.exp(-0.7 * TIMES))
    exact = first.logsf(0.75) + second.logpdf(0.45) + rest[0].logcdf(0.3) + rest[1].logcdf(0.1)
    problem = tk.Problem(DECAY, table, noise=tk.Noise(kind, 0.2), rtol=1e-9)
    assert problem.log_likelihood() == pytest.approx(exact, abs=1e-7)
    _, gradient = problem.log_posterior_and_gradient([-0.2])
    slope = np.diff(problem.log_posterior([[-0.2001], [-0.1999]])) / 2e-4
    np.testing.assert_allclose(gradient, slope, rtol=1e-4)


def test_standard_deviations_from_the_table():
    table = tk.read_data(TABLE).assign(sd=[0.1, 0.2, 0.05, 0.3])
    exact = stats.norm(np.exp(-0.7 * TIMES), table.sd).logpdf(VALUES).sum()
    assert tk.Problem(DECAY, table, noise="normal").log_likelihood() == pytest.approx(exact)


def test_the_noise_level_is_integrated_out():
    priors = {"sigma": tk.InverseGamma(3, 0.02), "k": tk.LogUniform(0.01, 10)}
    problem = tk.Problem(DECAY, TABLE, priors=priors, rtol=1e-9)

    def evidence(k):
        def density(variance):
            errors = stats.norm.pdf(np.log(VALUES), -k * TIMES, variance**0.5).prod()
            return errors * stats.invgamma.pdf(variance, 3, scale=0.02)

        return np.log(integrate.quad(density, 0, 5, epsabs=0, points=[0.01, 0.1])[0])

    change = np.diff(problem.log_posterior(np.log([[0.5], [0.8]])))
    assert change.item() == pytest.approx(evidence(0.8) - evidence(0.5), abs=1e-6)


@pytest.mark.parametrize("as_printed", [False, True])
def test_the_posterior_of_the_paper_is_its_equation_21(as_printed):
    from scipy.special import erfc

    net = tk.examples.model("egf_erk")
    conditions = tk.examples.EGF_ERK_CONDITIONS
    times = tk.examples.EGF_ERK_TIMES
    data = tk.synthetic_data(net, times, conditions, seed=0)
    priors = tk.paper_priors(net, tk.Arrhenius(-5.1, 1.9, 0.74), tk.InverseGamma(3, 1), as_printed)
    problem = tk.Problem(net, data, conditions, priors=priors, rtol=1e-9)
    y = np.log(data.value.to_numpy()).reshape(4, 7, 13)
    s = tk.stoichiometry(net).to_numpy()

    def equation(theta):
        kappa = problem.space.spread_out(theta)
        model = net.with_values(dict(zip(problem.estimated, np.exp(kappa), strict=True)))
        x = tk.simulate(model, times[:-1], conditions, rtol=1e-10).to_numpy()
        forward = kappa[::2]
        gap = kappa[::2] - kappa[1::2] - y[:, -1].mean(axis=0) @ s
        omega = np.log(erfc((0.74 / 1.9 + (forward + 5.1) / 0.74) / 2**0.5)) + forward / 1.9
        psi = 2 / 4 + gap @ np.linalg.pinv(s.T @ s) @ gap
        phi = 2 + ((y[:, :-1] - np.log(x)) ** 2).sum()
        return omega.sum() - (3 if as_printed else 6.5) * np.log(psi) - (3 + 156) * np.log(phi)

    points = problem.point() + np.random.default_rng(0).normal(0, 0.3, (4, 16))
    expected = np.diff([equation(theta) for theta in points])
    np.testing.assert_allclose(np.diff(problem.log_posterior(points)), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("memory", [0, 0.5, 0.95])
def test_diagnostics_agree_with_arviz(memory):
    import arviz
    import xarray as xr
    from scipy.signal import lfilter

    noise = np.random.default_rng(1).standard_t(4, (8, 1000))
    chains = np.exp(lfilter([0.1], [1, -memory], noise)).round(2)  # skewed, and with ties
    dataset = xr.Dataset({"x": (("chain", "draw"), chains)})
    ours = diagnose(chains[..., None])
    assert ours.r_hat == pytest.approx(arviz.rhat(dataset).x.item(), abs=1e-4)
    assert ours.bulk == pytest.approx(arviz.ess(dataset).x.item(), rel=0.01)
    assert ours.tail == pytest.approx(arviz.ess(dataset, method="tail").x.item(), rel=0.01)


@pytest.mark.parametrize("noise", ["lognormal", "uniform", "correlated"])
def test_the_three_noise_models_of_the_paper(noise):
    steady = tk.parse_reactions("$A -> ; 1\nA = 1")
    data = tk.synthetic_data(steady, [1, 1.5], noise=noise, replicates=40_000, seed=0)
    errors = np.log(data.value.to_numpy()).reshape(-1, 2)
    assert errors.std(axis=0) == pytest.approx(0.3, rel=0.02)
    assert np.corrcoef(errors.T)[0, 1] == pytest.approx(
        (noise == "correlated") * np.exp(-0.5), abs=0.02
    )
    assert (abs(errors).max() <= 0.3 * 3**0.5) == (noise == "uniform")


BINDING = "R + L <-> RL ; kon, koff\nkon = 2\nL = 2\n"
BOUND = pd.DataFrame({"time": TIMES, "RL": [0.7, 0.8, 0.8, 0.85]})


@pytest.mark.parametrize(
    ("text", "name", "formula"),
    [
        ("R = 1\nkoff = 0.5\nKd = koff / kon", "Kd", lambda kon, koff: koff / kon),
        ("R = 1\nKd = 0.25\nkoff = Kd * kon", "koff", lambda kon, kd: kd * kon),
        ("koff = 0.5\nhalf = koff / 2\nR = 2 * half", "R", lambda kon, koff: koff),
    ],
)
def test_a_prior_on_a_computed_name_measures_its_formula(text, name, formula):
    plain = tk.Problem(tk.parse_reactions(BINDING + text), BOUND)
    problem = plain.replace(priors={name: tk.Normal(0.4, 0.1)})
    assert problem.estimated == plain.estimated
    points = np.array([[2, 0.5], [1, 0.3], [3, 0.2]])
    gain = problem.log_posterior(np.log(points)) - plain.log_posterior(np.log(points))
    np.testing.assert_allclose(gain, stats.norm.logpdf(formula(*points.T), 0.4, 0.1), atol=1e-6)
    assert problem.replace(estimate=problem.estimated).estimated == plain.estimated


def test_a_formula_gives_way_if_it_is_known_or_its_name_is_to_be_estimated():
    net = tk.parse_reactions(BINDING + "total = 1\nR = total\nKd = 0.25\nkoff = Kd * kon")
    priors = {"R": tk.LogNormal(1), "koff": tk.LogNormal(1)}
    problem = tk.Problem(net, BOUND, estimate=["kon", "koff"], priors=priors)
    assert problem.estimated == ("kon", "koff", "R")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"Kd": 0.4}}, "Kd only reports koff / kon"),
        ({"estimate": ["kon", "koff", "Kd"]}, "Kd only reports"),
        ({"estimate": ["R"], "priors": {"Kd": tk.Normal(0.4, 0.1)}}, "Kd only reports"),
        ({"priors": {"Kd": tk.Bounds(0.1, 1)}}, "Use LogUniform"),
    ],
)
def test_a_name_that_only_reports_is_not_cut_from_its_formula(options, message):
    net = tk.parse_reactions(BINDING + "R = 1\nkoff = 0.5\nKd = koff / kon")
    with pytest.raises(tk.ThermokinError, match=message):
        tk.Problem(net, BOUND, **options)


def test_a_measured_formula_needs_the_values_in_it():
    net = tk.parse_reactions(BINDING + "koff = 0.5\nR = share * dose")
    with pytest.raises(tk.ThermokinError, match="depends on dose, which has no value"):
        tk.Problem(
            net, BOUND.assign(condition="a"), {"a": {"dose": 1}}, priors={"R": p.Normal(1, 1)}
        )
