"""Detection limits, units and labels, from the table to the results."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import thermokin as tk
from thermokin.dashboards.cycles import _short

NET = tk.parse_reactions("A -> B ; k1\nB -> ; k2\nA = 10\nk1 = 1\nk2 = 0.1")
TIMES = np.array([0, 0.01, 0.1, 0.3, 1, 3, 30])
TABLE = pd.DataFrame(
    {"time": TIMES, "B (nM)": ["<0.5", "<0.5", 0.96, 2.5, 6.1, 7.5, 0.56]}, dtype=object
)


@pytest.fixture(scope="module")
def fit():
    return tk.fit(tk.Problem(NET, TABLE), "mode", 0)


def test_a_satisfied_limit_has_no_residual(fit):
    table = fit.residuals()
    assert (table["residual"] == 0).tolist() == (table["censored"] == -1).tolist()
    broken = fit.problem.residuals({"k1": 100, "k2": 0.1, "sigma": 0.1})
    assert broken["residual"][1] == pytest.approx(np.log(0.5 / broken["prediction"][1]) / 0.1)


def test_the_fitted_model_can_be_fitted_again(fit):
    assert list(fit.network.parameters) == ["k1", "k2"]
    again = tk.fit(tk.Problem(fit.network, TABLE), "mode", 0)
    np.testing.assert_allclose(again.values, fit.values, rtol=1e-2)
    assert fit.derive("2 * sigma")["mode"].item() == 2 * fit.values["sigma"]


def test_a_design_keeps_above_the_limit_in_the_data(fit):
    design = tk.suggest_design(fit, {"only": {}}, np.geomspace(1e-3, 100, 16), 1, 3)
    assert tk.simulate(fit.network, design.times["only"], report="B").min() > 0.5
    assert "k2" in str(design)
    blind = tk.suggest_design(
        fit, {"only": {}}, np.geomspace(1e-3, 100, 16), 1, 3, detection_limit=0
    )
    assert blind.times["only"].max() == 100


def test_time_zero_does_not_cost_the_log_axis(fit):
    figure = fit.plot()
    assert (figure.layout.xaxis.type, figure.layout.yaxis.title.text) == ("log", "B (nM)")
    assert sorted(figure.data[-1].x) == [0.005, *TIMES[1:]]


@pytest.mark.parametrize(
    ("data", "conditions", "message"),
    [
        ({"A (nM)": 9, "B (µM)": 1e-3}, {"A": 10}, "different units"),
        ({"B [nmol/l]": 1}, {"A (M)": 1e-8}, "different units"),
        ({"B": 1, "B (SD)": 0.1}, {"A": 10}, "holds a spread"),
        ({"B": "n.d."}, {"A": 10}, "as in <0.5"),
        ({"Sample": "wild type", "B": 1}, {"A": 10}, "call it condition"),
    ],
)
def test_what_would_be_misread_is_refused(data, conditions, message):
    tables = [pd.DataFrame([{"condition": "c", **row}]) for row in ({"time": 1} | data, conditions)]
    with pytest.raises(tk.ThermokinError, match=message):
        tk.Problem(NET, *tables)


def test_conditions_may_carry_the_unit_of_the_data():
    table = pd.DataFrame({"condition": ["default"], "a (nM)": [12], "k2 (1/s)": [0.2]})
    assert tk.Problem(NET, TABLE, table).conditions == {"default": {"A": 12, "k2": 0.2}}


def test_data_in_another_unit_get_a_note(fit):
    data = tk.synthetic_data(NET, TIMES[1:-1], sigma=0.05, seed=0)
    wrong = tk.fit(tk.Problem(NET, data.assign(value=1e3 * data["value"])), "mode", 0)
    assert "same units" in str(wrong.notes)
    assert "same units" not in str(fit.notes)


@pytest.mark.parametrize(("cells", "names"), [([1, 2], {"A"}), ([0.5, 2], {"A", "Rep"})])
def test_rep_counts_replicates_or_is_a_species(cells, names):
    table = pd.DataFrame({"time": [1, 1], "A": [3, 4], "Rep": cells})
    assert set(tk.read_data(table)["observable"]) == names


def test_a_formula_without_a_result_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in (["time", "A"], [1, 2], [2, "=B2/2"]):
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(tk.ThermokinError, match="no results yet"):
        tk.read_data(tmp_path / "data.xlsx")


def test_a_cycle_is_shortened_between_names():
    assert _short("v16 + v17 + v34 + v35", 6) == "v16+…"


@pytest.mark.parametrize("flag", [np.True_, np.False_])
def test_a_flag_from_a_table_can_be_saved(flag, tmp_path):
    problem = tk.Problem(NET, TABLE, noise=tk.Noise("normal", each=flag), balance=flag)
    tk.fit(problem, "mode", 0).save(tmp_path / "fit.nc")
    arguments = tk.load(tmp_path / "fit.nc").problem.arguments
    assert arguments["balance"] is arguments["noise"].each is bool(flag)
