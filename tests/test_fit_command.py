"""`thermokin fit`, `simulate` and `demo`."""

import re

import pandas as pd
import pytest

import thermokin as tk
from thermokin.cli.main import main

PINENE = """
alpha_pinene -> dipentene
alpha_pinene -> alloocimene
alloocimene -> pyronene
alloocimene <-> dimer
alpha_pinene = 100
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.txt").write_text("A <-> B ; 2, 1\nA = 1\n")
    (tmp_path / "conditions.csv").write_text("condition,A,B\nfirst,,\nsecond,0,3\n")
    (tmp_path / "data.csv").write_text("time,A,B\n0.2,0.7,0.3\n0.5,0.5,0.52\n2,0.34,0.66\n")
    return tmp_path


def test_alpha_pinene_with_no_starting_values(shared, folder, capsys):
    (folder / "pinene.txt").write_text(PINENE)
    table = shared / "data/measured/alpha-pinene/run1.tsv"
    assert main(["fit", "pinene.txt", str(table), "--noise", "normal"]) == 0
    printed = re.search(r"sum of squares = ([\d.]+)", capsys.readouterr().out)[1]
    measured = pd.read_csv(table, sep="\t", index_col=0)
    curves = tk.simulate(tk.read_model("run1-fit/model.txt"), measured.index).to_pandas()
    assert float(printed) == pytest.approx(((curves - measured) ** 2).to_numpy().sum(), abs=1e-3)
    assert float(printed) == pytest.approx(19.872, rel=0.001)


def test_the_example_files(shared, folder):
    model, data, conditions = (
        str(shared / "inputs/egf-erk" / n) for n in ("published.txt", "data.csv", "conditions.csv")
    )
    assert main(["fit", model, data, "--conditions", conditions, "-o", "out"]) == 0
    assert tk.audit(tk.read_model("out/model.txt")).verdict == "consistent"
    assert tk.load("out/fit.nc").d_criterion == pytest.approx(-4.07, abs=0.1)


def test_what_simulate_prints_can_be_fitted_and_nothing_is_overwritten(folder):
    common = ["--conditions", "conditions.csv"]
    assert (
        main(["simulate", "model.txt", *common, "--until", "2", "--points", "6", "-o", "data.csv"])
        == 0
    )
    for _ in range(2):
        assert main(["fit", "model.txt", "data.csv", *common, "--method", "mode"]) == 0
    summary = pd.read_csv("data-fit-2/summary.csv", index_col=0)
    assert summary["mode"].tolist() == pytest.approx([2, 1], rel=1e-5)
    page = (folder / "data-fit/report.html").read_text(encoding="utf-8")
    assert page.count("Plotly.newPlot") >= 5
    assert not re.search(r"<script[^>]* src=", page)
    assert main(["fit", "model.txt", "data.csv", *common, "-o", "data-fit"]) == 2


def test_names_stay_text_in_the_table_and_the_report(folder):
    (folder / "model.txt").write_text('A <-> B ; "=cmd()", "<script>x</script>"\nA = 1\n')
    assert main(["fit", "model.txt", "data.csv"]) == 0
    assert "\n'=cmd()," in (folder / "data-fit/summary.csv").read_text()
    assert "<script>x" not in (folder / "data-fit/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model.txt", "A = 1", "A = l.0", "model.txt, line 2: did not expect"),
        ("data.csv", "0.52", "0.5x", "data.csv, row 3: B is '0.5x'"),
        ("data.csv", "0.52", "0", "data.csv, row 3: B is 0, which log-normal"),
        ("data.csv", "A,B", "A,Bb", "data.csv, row 1: 'Bb' is not a species or observable. Did"),
    ],
)
def test_a_typo_gets_one_line(folder, capsys, file, old, new, message):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert main(["fit", "model.txt", "data.csv"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (folder / "data-fit").exists()


def test_demo(capsys):
    assert main(["demo"]) == 0
    assert "2 cycles balanced; converged" in capsys.readouterr().out
