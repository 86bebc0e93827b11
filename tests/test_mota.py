"""ACE, the test function and MOTA, against closed forms, plain NumPy and known groups."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from relations import CASES, known_table
from scipy.stats import rankdata

import thermokin as tk
from thermokin.identify.ace import consistency, ranks
from thermokin.identify.laws import power_laws


def plain_ace(y, xs, half=3):
    """Follow the textbook procedure, with no care for speed."""

    def smooth(values, by):
        order, result = np.argsort(by, kind="stable"), np.empty(len(by))
        for place, row in enumerate(order):
            result[row] = values[order[max(place - half, 0) : place + half + 1]].mean()
        return result

    def standard(values):
        return (values - values.mean()) / values.std()

    response = standard(rankdata(y, "ordinal"))
    terms = np.zeros(xs.shape)
    before = np.inf
    for sweep in range(20):
        if sweep:
            response = standard(smooth(terms.sum(axis=0), y))
        for j, x in enumerate(xs):
            terms[j] = smooth(response - terms.sum(axis=0) + terms[j], x)
        error = np.mean((response - terms.sum(axis=0)) ** 2)
        if error > 0.99 * before:
            break
        before = error
    return response, terms, 1 - error


@given(st.integers(0, 10**6), st.integers(12, 80), st.integers(1, 4), st.sampled_from([3, 7, 11]))
def test_ace_is_the_plain_procedure(seed, rows, count, window):
    rng = np.random.default_rng(seed)
    xs = rng.normal(size=(count, rows))
    y = np.sin(xs).sum(axis=0) + 0.3 * rng.normal(size=rows)
    response, terms, r2 = plain_ace(y, xs, window // 2)
    found = tk.ace(xs.T, y, window)
    assert np.allclose(found.response, response)
    assert np.allclose(found.predictors, terms.T)
    assert found.r2 == pytest.approx(r2)


def test_ace_reaches_the_maximal_correlation_of_a_normal_pair():
    # No transforms beat the linear correlation of jointly normal variables (Lancaster 1957).
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    found = tk.ace(np.exp(x), (0.8 * x + 0.6 * noise) ** 3, window=201)
    assert found.r2 == pytest.approx(0.64, abs=0.015)
    assert np.corrcoef(found.predictors[:, 0], x)[0, 1] > 0.99


def test_the_test_function_is_the_plain_procedure():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(3, 120))
    columns[0] += columns[1] ** 2
    samples = np.array([rng.permutation(120)[:60] for _ in range(8)], np.uint32)
    curves = []
    for sample in samples:
        part = columns[:, sample]
        response, terms, _ = plain_ace(part[0], part[1:])
        pairs = zip([response, *terms], part, strict=True)
        curves.append([rankdata(f[np.argsort(x)]) / 60 for f, x in pairs])
    places = ranks(columns, rng)
    found = consistency(places[:2], places[2:], samples, True)[0]
    assert np.allclose(found, np.mean(curves, axis=0).var(axis=1))


@pytest.mark.parametrize("rows", [50, 200, 1000])
def test_h_of_an_exact_relation_is_a_twelfth(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=rows)
    places = ranks(np.array([np.exp(-x), x]), rng)
    samples = rng.integers(rows, size=(35, rows // 2), dtype=np.uint32)
    found = consistency(places[:1], places[1:], samples, True)
    assert found == pytest.approx((1 - 1 / (rows // 2) ** 2) / 12, rel=1e-3)  # the supplement, (23)


@pytest.mark.parametrize("repeats", [5, 35, 100])
def test_h_on_independent_samples_is_a_twelfth_over_their_number(repeats):
    rng, size = np.random.default_rng(0), 200
    places = ranks(rng.uniform(size=(201, repeats * size)), rng)
    disjoint = np.arange(repeats * size, dtype=np.uint32).reshape(repeats, size)
    found = consistency(places[:1], places[1:], disjoint, False)
    assert found.mean() == pytest.approx(1 / (12 * repeats), rel=0.1)  # the supplement's (20)


@pytest.mark.study
@pytest.mark.parametrize("case", CASES)
def test_known_groups_are_recovered_exactly(case, full_study):
    hits = []
    for seed in range(100 if full_study else 2):
        table, groups = known_table(case, seed)
        hits.append(tk.mota(table, seed).groups == groups)
    assert np.mean(hits) >= 0.9


@pytest.mark.study
@pytest.mark.parametrize("rows", [50, 200])
def test_independent_columns_seldom_give_a_group(rows, full_study):
    seeds = range(1000, 1200 if full_study else 1002)
    assert (
        np.mean([bool(tk.mota(known_table("all free", s, rows)[0], s).groups) for s in seeds])
        <= 0.05
    )


def test_the_papers_thresholds_find_its_first_example():
    table, groups = known_table("sum, quotient and constant", 0)
    found = tk.mota(table, 0, thresholds="paper")
    assert all(any(group <= other for other in found.groups) for group in groups)
    assert tk.mota(table, 0, thresholds=(0.01, 0.07, 0.08)).sets == found.sets
    assert not tk.mota(table[["p3", "p4", "p5"]], 0, thresholds=(0.08, 0.08, 0.08)).groups


def test_twins_do_not_hide_a_further_relation():
    a, b = np.random.default_rng(0).uniform(1, 5, (2, 200))
    table = {"a": a, "a2": a**2, "b": b, "b2": 1 / b, "c": a + b, "c2": np.exp(a + b)}
    assert tk.mota(table, 0).groups == [set(table)]


def test_constants_bounds_and_ties_are_no_relation():
    rng = np.random.default_rng(0)
    stuck = np.where(np.arange(200) < 150, 1e-5, rng.uniform(size=(2, 200)))
    table = pd.DataFrame({"c": 1.0, "zero": 0.0, "s": stuck[0], "t": stuck[1]})
    table[["u", "v"]] = rng.integers(3, size=(200, 2))
    found = tk.mota(table, 0)
    assert found.groups == []
    assert set(found.skipped) == {"c", "zero", "s", "t"}
    assert "stuck at 1e-05" in str(found)


def test_the_report():
    table, _ = known_table("sum, quotient and constant", 1)
    table["p1"] += 1000
    report = tk.mota(table, 0).report
    assert np.allclose(report["cv"], table.std() / table.mean(), atol=1e-12)
    assert report["count"].tolist() == [2, 2, 3, 3, 3, 0, 0]
    assert report["matters"].tolist() == [False, True, True, True, True, False, False]


def test_only_the_order_within_columns_matters_and_not_the_workers():
    table, _ = known_table("weak members", 0, rows=80)
    found = tk.mota(table, 3, workers=1)
    with ThreadPoolExecutor(3) as pool:
        assert tk.mota(1e-30 * table**3, 3, executor=pool).sets == found.sets
    assert tk.mota(table.to_numpy(), 3).groups == [{int(n[1]) - 1 for n in g} for g in found.groups]


@given(
    st.lists(st.sampled_from([-2, -1, -0.5, 0.5, 1, 2, 3]), min_size=1, max_size=4),
    st.floats(-20, 20),
)
def test_power_laws_are_read_off(exponents, log_value):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(100, len(exponents)))
    first = log_value - logs @ exponents + rng.normal(0, 0.005, 100)
    (law,) = power_laws(pd.DataFrame(np.exp(np.column_stack([first, logs]))).add_prefix("k"))
    assert list(law.powers.values()) == [1, *exponents]
    assert law.value == pytest.approx(np.exp(log_value), rel=0.003)


def test_names_stay_text():
    x = np.random.default_rng(0).uniform(1, 2, 60)
    found = tk.mota({"<b>a</b>": x, "<script>": 2 * x}, 0)
    assert len(found.groups) == 1
    assert "<script>" not in found._repr_html_()
    for kind in ("groups", "transforms"):
        titles = [axis.title.text for axis in found.plot(kind).select_xaxes()]
        assert "&lt;script&gt;" in titles


GOOD = pd.DataFrame(np.random.default_rng(0).uniform(size=(20, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (GOOD[:5], {}, "Make more fits"),
        (pd.concat([GOOD] * 200), {}, "table.sample"),
        (np.ones((20, 500)), {}, "up to 200 columns"),
        (GOOD.assign(b="text"), {}, "column 'b', row 0: text"),
        (GOOD.mask(GOOD > 0.9), {}, "not a finite number"),
        (GOOD.set_axis(["a", "a"], axis=1), {}, "two columns"),
        ("fits.csv", {}, "needs a table"),
        (GOOD, {"thresholds": "papre"}, "Did you mean 'paper'"),
        (GOOD, {"thresholds": (0.1, 0.2, 0.3)}, "below 1/12"),
        (GOOD, {"alpha": 5}, "alpha"),
        (GOOD, {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.mota(table, **options)
