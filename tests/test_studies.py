"""Accuracy and coverage over many data sets. `make validate` runs them in full and prints them."""

import numpy as np
import pandas as pd
import pytest
from test_petab import benchmark

import thermokin as tk
from thermokin import examples

pytestmark = pytest.mark.study
SQUARE = examples.model("binding_square")
CONDITIONS = examples.BINDING_SQUARE_CONDITIONS
TIMES = examples.BINDING_SQUARE_TIMES


def far_from(net, seed):
    factors = 100 ** np.random.default_rng(seed).uniform(-1, 1, len(net.parameters))
    return net.with_values(dict(pd.Series(dict(net.parameters)) * factors))


def fitted(problem, seed):
    return tk.fit(problem, seed=seed, progress=False, workers=1)


def test_egf_erk_is_as_accurate_as_in_the_paper(full_study):
    net, conditions = examples.model("egf_erk"), examples.EGF_ERK_CONDITIONS
    cycles = np.array([[c.get(r.name, 0) for r in net.reactions] for c in tk.cycles(net)])
    errors, worst = [], 0
    for seed in range(100 if full_study else 2):
        data = tk.synthetic_data(net, examples.EGF_ERK_TIMES, conditions, sigma=0.3, seed=seed)
        fit = fitted(tk.Problem(far_from(net, seed), data, conditions), seed)
        logs = np.log(fit.draws[list(net.parameters)].to_numpy())
        worst = max(worst, abs((logs[:, ::2] - logs[:, 1::2]) @ cycles.T).max())
        errors.append(tk.dynamics_errors(fit.network, net, 1, conditions) | {"D": fit.d_criterion})
        assert fit.converged
    median = pd.DataFrame(errors).median()
    print(f"EGF/ERK: {median.round(4).to_dict()}, cycles to {worst:.0e}")
    assert worst < 1e-9
    slack = 1 if full_study else 2
    assert median["med_ae"] <= 0.031 * slack
    assert median["max_ae"] <= 0.17 * slack


def coverage(label, full_study, truth, make_problem):
    inside, converged = [], []
    for seed in range(200 if full_study else 2):
        fit = fitted(make_problem(seed), seed)
        table = fit.summary().loc[list(truth)]
        inside += list(pd.Series(dict(truth)).between(table.lower, table.upper))
        converged.append(fit.converged)
    print(
        f"{label}: coverage {np.mean(inside):.1%}, {sum(converged)} of {len(converged)} converged"
    )
    assert np.mean(converged) > 0.97
    assert 0.92 <= np.mean(inside) <= 0.98 if full_study else np.mean(inside) >= 0.7


@pytest.mark.parametrize("sigma", [0.02, 0.3])
def test_intervals_cover_on_the_binding_square(full_study, sigma):
    def problem(seed):
        data = tk.synthetic_data(SQUARE, TIMES, CONDITIONS, sigma=sigma, seed=seed)
        return tk.Problem(far_from(SQUARE, seed), data, CONDITIONS)

    coverage(f"square at {sigma}", full_study, SQUARE.parameters, problem)


@pytest.mark.parametrize("sigma", [0.02, 0.3])
@pytest.mark.parametrize("points", [20, 400])
def test_intervals_cover_with_few_points_and_with_many(full_study, sigma, points):
    net = tk.parse_reactions("A <-> B ; 2, 1\nB -> ; 0.5\nA = 1")

    def problem(seed):
        data = tk.synthetic_data(net, np.geomspace(0.05, 8, points // 2), sigma=sigma, seed=seed)
        return tk.Problem(far_from(net, seed), data)

    coverage(f"{points} points at {sigma}", full_study, net.parameters, problem)


def test_intervals_cover_with_one_sum_on_an_unknown_scale(full_study):
    doses = [(a, b) for a in (0, 20e-9, 300e-9) for b in (0, 40e-9, 600e-9) if a]
    conditions = {f"{a:g} {b:g}": {"A": a, "B": b} for a, b in doses}

    def problem(seed):
        measured = {"bound": "3e7 * (RA + RAB)"}
        data = tk.synthetic_data(
            SQUARE, np.geomspace(1, 1000, 12), conditions, measured, 0.02, seed=seed
        )
        return tk.Problem(far_from(SQUARE, seed), data, conditions, {"bound": "scale * (RA + RAB)"})

    coverage("sum of bound forms", full_study, {**SQUARE.parameters, "scale": 3e7}, problem)


@pytest.mark.parametrize(("fold", "count"), [(1, 200), (10, 50)])
def test_the_data_reject_only_a_driven_cycle(full_study, fold, count):
    truth, rejected = SQUARE.with_values({"kf_a": 4e5 * fold}), []
    for seed in range(count if full_study else 2):
        data = tk.synthetic_data(truth, TIMES, CONDITIONS, sigma=0.1, seed=seed)
        problem = tk.Problem(far_from(SQUARE, seed), data, CONDITIONS)
        rejected.append(tk.check_balance(problem, seed=seed, progress=False).rejected.item())
    print(f"{fold}-fold cycle: rejected in {np.mean(rejected):.1%}")
    if fold > 1:
        assert all(rejected)
    else:
        assert 0.02 <= np.mean(rejected) <= 0.09 if full_study else not all(rejected)


def differential_evolution(log_density, population, steps, rng):
    """Ter Braak's sampler, each half of the population moved by differences of the other."""
    values, half, kept = log_density(population), len(population) // 2, []
    for step in range(steps):
        own, others = (
            (slice(0, half), population[half:])
            if step % 2
            else (slice(half, None), population[:half])
        )
        a, b = others[rng.integers(half, size=(2, half))]
        moved = population[own] + 10 ** rng.uniform(-1.3, 0, (half, 1)) * (a - b)
        new = log_density(moved)
        taken = new - values[own] > -rng.standard_exponential(half)
        population[own][taken], values[own][taken] = moved[taken], new[taken]
        if step > steps // 3 and not step % 20:
            kept.append(population.copy())
    return np.concatenate(kept)


def test_boehm_converges_and_agrees_with_a_long_run(shared, full_study):
    problem, rng = benchmark(shared, "Boehm"), np.random.default_rng(0)
    fit = fitted(problem, 0)
    assert fit.converged
    assert problem.log_likelihood(fit.values) == pytest.approx(-138.222, abs=0.01)
    # The reference shares only the log posterior, and starts at the published values.
    inside = problem.point().clip(np.log(2e-5), np.log(5e4))
    ball = inside + rng.normal(0, 0.01, (128, len(inside)))
    reference = differential_evolution(
        problem.log_posterior, ball, 40_000 if full_study else 4_000, rng
    )
    ends = np.log(fit.summary()[["lower", "upper"]].to_numpy()).T
    masses = (reference[:, None] < ends).mean(axis=0)
    print(f"Boehm: the long run's mass below our interval ends is\n{masses.round(3)}")
    assert abs(masses - [[0.025], [0.975]]).max() < (0.015 if full_study else 0.04)
