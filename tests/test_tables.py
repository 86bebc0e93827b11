"""Tables as people save them."""

import contextlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thermokin as tk

CLEAN = [["default", 0.5, "A", 1.25], ["default", 0.5, "B", 1500], ["default", 2, "A", 0.75]]


def read(tmp_path, text, reader=tk.read_data):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8", newline="")
    return reader(tmp_path / "data.csv")


@pytest.mark.parametrize(
    "text",
    [
        "time,A,B\n0.5,1.25,1500\n2,0.75,\n",
        "\ufeffTime (min);A;B\r\n0,5;1,25;1.500\r\n2;0,75;NA\r\n",
        "time_min\tA\tB\n0.5\t1.25\t1,500\n2\t.75\tn/a\n",
        "Kinetics, run 3\n\nT,A,B,,\n\n0.5, 1.25 ,1.5E+03,,\n,,,,\n2,0.75\n",
        "  time   A     B\n  0.5    1.25  1500\n  2      0.75  -\n",
        '"","time","A","B"\n"1",0.5,1.25,1500\n"2",2,0.75,NA\n',
        "Species,Time,Value,Replicate\nA,0.5,1.25,1\nB,0.5,1 500,1\nA,2,0.75,1\nB,2,,1\n",
        "time,A,B,Remarks\n0.5,1.25,1500,checked\n2,0.75,,spilt\n",
        "# exported\ntime,A,B\n0.5,1.25,1500\ntime,A,B\n2,0.75,#N/A\n# end\n",
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    assert read(tmp_path, text).to_numpy().tolist() == CLEAN


def test_a_spreadsheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the experiment"])
    sheet = book.create_sheet("kinetics")
    for row in [
        ["Binding"],
        [],
        [None, "Time (s)", "A", "B"],
        [None, 0.5, 1.25, "1500"],
        [None, 2, 0.75],
    ]:
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    data = tk.read_data(tmp_path / "data.xlsx")
    assert (data.to_numpy().tolist(), list(data.index)) == (CLEAN, [4, 4, 5])
    book.copy_worksheet(sheet)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(tk.ThermokinError, match="Pick a sheet"):
        tk.read_data(tmp_path / "data.xlsx")
    assert len(tk.read_data(tmp_path / "data.xlsx", sheet="kinetics")) == 3


def test_limits_deviations_and_conditions_survive_a_second_reading(tmp_path):
    text = "condition,time,observable,value,sd\nwt,1,A,<0.01,0.1\n,inf,A,2,\nko,1,A,> 5,0.3\n"
    data = read(tmp_path, text)
    assert data.condition.tolist() == ["wt", "wt", "ko"]
    assert (data.censored.tolist(), data.time.tolist()) == ([-1, 0, 1], [1, np.inf, 1])
    pd.testing.assert_frame_equal(tk.read_data(data), data)


def test_repeated_columns_are_replicates(tmp_path):
    assert read(tmp_path, "time,A,A\n1,2,3\n").observable.tolist() == ["A", "A"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,A\n1,2\n2,O.5\n", "row 3: A is 'O.5', which is not a number"),
        ("time;A\n1;1,500\n", "row 2: A is '1,500', which could be 1.500 or 1500"),
        ("time,A\n1,0,5\n", "row 2: '5' stands in a column with no name"),
        ("time,A\n,1\n", "row 2: the time is missing"),
        ("time,A\n-1,1\n", "row 2: the time -1 is before the start"),
        ("time,A\n0:30,1\n", "row 2: time is '0:30'"),
        ("minutes,A\n1,1\n", "no header row with a time column"),
        ("time,A\n", "holds no measurements"),
        (
            "time,species,value,dose\n1,A,1,5\n",
            "row 1: a long table has no use for the column 'dose'",
        ),
    ],
)
def test_a_fault_names_its_cell(tmp_path, text, message):
    with pytest.raises(tk.ThermokinError, match=f"data.csv.*{message}"):
        read(tmp_path, text)


def test_conditions(tmp_path):
    text = "Doses\nCondition;A;k\ncontrol;;\n10;0,5;2\n"
    assert read(tmp_path, text, tk.read_conditions) == {"control": {}, "10": {"A": 0.5, "k": 2}}
    with pytest.raises(tk.ThermokinError, match="row 2: 'k' is not a parameter"):
        tk.read_conditions(tmp_path / "data.csv", tk.parse_reactions("A -> B ; 1"))


PIECES = [*',;\t\n" <.-e019', "time", "value", "species", "sd", "condition", "inf", "A", "\0"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.sampled_from(["", "time,A\n", "t;A\n1;"]))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, head):
    with contextlib.suppress(tk.ThermokinError):
        assert np.isfinite(read(tmp_path_factory.getbasetemp(), head + "".join(pieces)).value).all()


BINDING = tk.parse_reactions("R + L <-> RL ; kon, koff\nkon = 2\nkoff = 0.5\nR = 1\nL = 2")


@pytest.mark.parametrize(
    "header",
    [
        "[RL]",
        "[rl] (µM)",
        "RL(M)",
        "RL [nmol/L]",
        "RL (mol L-1)",
        "RL (ng/ml)",
        "RL (a.u.)",
        "RL (RFU)",
        "RL (%)",
        "RL [-]",
        "RL (molecules per cell)",
        "RL (pmol/mg protein)",
        "RL (rep 1)",
        "RL(Rep.2)",
        "RL (replicate B)",
        "RL (#3)",
        "RL (2)",
        "RL (nM, run 12)",
        "RL (nM) rep1",
        "RL [uM] (well A1)",
        "RL (nM).1",
        "RL (mean, n=3)",
    ],
)
def test_units_and_replicates_are_labels(header):
    problem = tk.Problem(BINDING, pd.DataFrame({"time": [1], header: [0.8]}))
    assert problem.rows[0].observable == "RL"


@pytest.mark.parametrize("unit", ["1/(nM*s)", "M^-1 s^-1", "µM⁻¹·min⁻¹", "1/nM/s", "per sec"])
def test_units_of_constants_are_labels(unit):
    table = pd.DataFrame({"condition": ["c"], f"kon ({unit})": [3]})
    assert tk.read_conditions(table, BINDING) == {"c": {"kon": 3}}


@pytest.mark.parametrize(
    "remark",
    [
        "(p)",
        "[m]",
        " (+inhibitor)",
        " (1 nM ligand)",
        " (1 nM)",
        " (10)",
        " (nM) + drug",
        " (nM, total)",
        " (PM)",
        " (2 h)",
        " (log10 nM)",
        " (Mg)",
        " (-Mg)",
        " (rep 1, KO)",
    ],
)
def test_other_brackets_are_part_of_the_name(remark):
    data = pd.DataFrame({"condition": ["WT"], "time": [1], "R": [0.2]})
    for arguments in [
        (data.rename(columns={"R": "R" + remark}),),
        (data.assign(condition="WT" + remark), {"WT": {}}),
        (data, pd.DataFrame({"condition": ["WT"], "L" + remark: [1]})),
    ]:
        with pytest.raises(tk.ThermokinError, match="no known unit or replicate"):
            tk.Problem(BINDING, *arguments)


def test_a_name_with_brackets_may_carry_a_unit():
    net = tk.parse_reactions('R -> "R(p)" ; 1\nR = 1')
    table = tk.Problem(net, pd.DataFrame({"time": [2], "R(p) (nM)": [0.8]})).residuals()
    assert table.prediction.item() == pytest.approx(1 - np.exp(-2))


def test_conditions_in_different_units_are_not_pooled():
    data = pd.DataFrame({"condition": ["10 (nM)", "10 (uM)"], "time": 1, "RL": [0.1, 0.9]})
    assert tk.Problem(BINDING, data[:1], {"10": {"L": 10}}).rows[0].condition == "10"
    with pytest.raises(tk.ThermokinError, match="different units"):
        tk.Problem(BINDING, data, {"10": {"L": 10}})


@pytest.mark.parametrize(("cell", "value"), [("4.5e-09", 4.5e-9), ("1E-9", 1e-9), ("<2", 2)])
def test_a_species_called_rep(tmp_path, cell, value):
    data = read(tmp_path, f"time,Rep,Op\n1,{cell},3\n")
    assert dict(zip(data.observable, data.value, strict=True)) == {"Rep": value, "Op": 3}


def test_the_unit_of_a_long_table_counts():
    data = pd.DataFrame([{"condition": "a", "time": 1, "observable": "RL", "value (nM)": 0.8}])
    wide = pd.DataFrame([{"condition": "a", "time": 1, "RL (nM)": 0.8}])
    pd.testing.assert_frame_equal(tk.read_data(data), tk.read_data(wide))
    same, other = (pd.DataFrame([{"condition": "a", f"L ({u})": 1}]) for u in ("nM", "uM"))
    assert tk.Problem(BINDING, data, same).rows[0].observable == "RL"
    for tables in [(data, other), (data.assign(observable="RL (uM)"),)]:
        with pytest.raises(tk.ThermokinError, match="different units"):
            tk.Problem(BINDING, *tables)


@pytest.mark.parametrize("marks", [["<", "", ">"], [-1, None, 1], ["-1", False, "≥"]])
def test_a_censored_column(tmp_path, marks):
    table = pd.DataFrame({"time": 1, "observable": "A", "value": [1, 2, 3], "censored": marks})
    for data in (tk.read_data(table), read(tmp_path, table.to_csv())):
        assert (data.value.tolist(), data.censored.tolist()) == ([1, 2, 3], [-1, 0, 1])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"observable": "A", "value": 1, "censored": True}, "on which side"),
        ({"observable": "A", "value": ">1", "censored": "<"}, "disagree"),
        ({"A": 1, "censored": -1}, "needs a long table"),
    ],
)
def test_an_unclear_censored_column_is_refused(columns, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.read_data(pd.DataFrame({"time": [1], **columns}))


def test_numbers_as_names_of_conditions():
    conditions = {dose: {"L": dose} for dose in (0.0, 0.1, 1.0, 1e20)}
    net = tk.parse_reactions("$L -> $L ; 1\nL = 1")
    data = tk.synthetic_data(net, [1], conditions, {"y": "2 + L"}, sigma=0)
    options = {"observables": {"y": "2 + L"}, "estimate": ["kf_r1"], "noise": tk.Noise("normal", 1)}
    for reference, expected in [(None, [2, 2.1, 3, 1e20]), (0.0, [1, 1.05, 1.5, 5e19])]:
        problem = tk.Problem(net, data, conditions, relative_to=reference, **options)
        np.testing.assert_allclose(problem.residuals().prediction, expected)


def test_a_dict_of_columns():
    columns = {"time": [0.5, 2], "A": [1.25, 0.75], "B": [1500, None]}
    assert tk.read_data(columns).to_numpy().tolist() == CLEAN


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (({"time": [1, 2], "R": [1]},), "lists of one length"),
        (([1, 2],), "a dict of columns, not a list"),
        (({"time": [1], "R": [0.5]}, [{"L": 1}]), "give conditions as"),
    ],
)
def test_what_is_no_table_is_refused(tables, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.Problem(BINDING, *tables)


@pytest.mark.parametrize(
    "unit",
    [
        "mmol/gDW",
        "mol dm-3",
        "mol/dm3",
        "mEq/L",
        "kPa",
        "mol%",
        "fold change",
        "rel. units",
        "OD 600",
    ],
)
def test_units_as_laboratories_write_them(unit):
    assert tk.Problem(BINDING, {"time": [1], f"R ({unit})": [0.2]}).rows[0].observable == "R"


def test_a_cubic_decimetre_is_a_litre():
    tk.Problem(BINDING, {"time": [1], "R (mmol dm-3)": [0.2], "RL (mM)": [0.2]})
    with pytest.raises(tk.ThermokinError, match="different units"):
        tk.Problem(BINDING, {"time": [1], "R (mol/dm3)": [0.2], "RL (mM)": [0.2]})
