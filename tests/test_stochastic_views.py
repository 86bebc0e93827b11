"""Figures, GraphML, commands and built-in examples of the stochastic models."""

import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import thermokin as tk
from thermokin import examples
from thermokin.cli.main import main
from thermokin.model.stoichiometry import net_changes

ODD = tk.parse_reactions('"<i>é&" <-> D ; 1, 1 \n D -> "=B, C" ; 1 \n D = 5')


@pytest.fixture
def gene(tmp_path):
    path = tmp_path / "gene.txt"
    path.write_text(examples.model("gene").source.text)
    return str(path)


def test_the_built_in_red_cell_is_the_published_scheme(shared):
    def scheme(net):
        changes = {frozenset(column.items()) for column in net_changes(net).values()}
        return changes, {species.name for species in net.species_details if species.clamped}

    published = tk.read_model(shared / "data/biomodels/BIOMD0000000070.xml")
    assert scheme(examples.model("red_cell")) == scheme(published)


def test_the_built_in_examples_have_the_papers_modules():
    found = tk.modularize(examples.model("gene"))
    assert found.modules == [{"P", "R", "g", "P2"}, {"gP2", "g", "P2"}]
    cell = examples.model("red_cell")
    assert len(tk.kig(cell, as_written=True).edges) == 121
    assert len(tk.modularize(cell, as_written=True)) == 14


def test_an_ensemble_is_drawn_as_its_mean_and_quantiles():
    draws = pd.DataFrame({"D": [5, 50]})
    runs = tk.gillespie(ODD, [2, 0, 1], 200, seed=1, draws=draws)
    band, *single, mean = tk.plot_ensemble(runs, "D", runs=2).data
    pooled = runs.sel(species="D", time=[0, 1, 2]).values.reshape(-1, 3)
    assert (len(single), list(mean.x)) == (2, [0, 1, 2])
    assert mean.y == pytest.approx(pooled.mean(0))
    assert band.y[:3] == pytest.approx(np.quantile(pooled, 0.95, axis=0))
    band, _ = tk.plot_ensemble(tk.gillespie_moments(ODD, [0, 1, 2], 200, 1, draws=draws), "D").data
    assert band.y[:3] == pytest.approx(pooled.mean(0) + pooled.std(0), rel=0.05)


def test_figures_label_the_tree_and_keep_names_as_text():
    found = tk.modularize(ODD)
    figures = [found.plot(), tk.plot_kig(ODD, found), tk.plot_ensemble(tk.gillespie(ODD, [0, 1]))]
    for figure in figures:
        content = str(figure.to_dict())
        assert "&lt;i&gt;é&amp;" in content
        assert "<i>" not in content
    assert [note.text for note in figures[0].layout.annotations] == [
        "D",
        "<b>module 0</b><br>&lt;i&gt;é&amp;",
        "<b>module 1</b><br>=B, C",
    ]


def test_graphml_round_trips(tmp_path):
    path = tmp_path / "graph.graphml"
    tk.write_graphml(tk.kig(ODD), path)
    assert set(nx.read_graphml(path).edges) == set(tk.kig(ODD).edges)
    found = tk.modularize(ODD)
    tk.write_graphml(found, path)
    tree = nx.read_graphml(path, node_type=int)
    assert [set(json.loads(tree.nodes[i]["species"])) for i in tree] == found.modules
    assert tree.graph["statement"] == found.statement
    assert found.tree.edges[0, 1]["separator"] == {"D"}


def test_the_modules_command(gene, tmp_path, capsys):
    files = {option: tmp_path / option for option in ("output", "graphml", "kig", "plot")}
    options = [word for option, path in files.items() for word in (f"--{option}", str(path))]
    assert main(["modules", gene, "--route", "R", "gP2", "--own-paths", *options]) == 0
    assert capsys.readouterr().out.endswith("R > {g, P2} > gP2\n")
    assert pd.read_csv(files["output"])["residual"].tolist() == ["R, P", "gP2"]
    assert [len(nx.read_graphml(files[option])) for option in ("graphml", "kig")] == [2, 5]
    assert "module 1" in files["plot"].read_text()
    assert main(["modules", gene, "--independent", "R", "gP2", "--given", "g"]) == 0
    assert "R - P - P2 - gP2" in capsys.readouterr().out


def test_the_stochastic_command(gene, capsys):
    words = ["simulate", gene, "--stochastic", "--times", "5", "50", "--runs", "30", "--seed", "1"]
    runs = tk.gillespie(examples.model("gene"), [5, 50], 30, seed=1)
    assert main(words) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=["run", "time"])
    assert np.array_equal(table, runs.values.reshape(60, 5))
    assert main([*words, "--moments"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=["moment", "time"])
    assert table.loc["variance"].to_numpy() == pytest.approx(runs.var("run", ddof=1).values)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate --runs 3", "--runs needs --stochastic"),
        ("simulate --stochastic --amounts", "do not go with"),
        ("simulate --stochastic --volume 0.25", "g has 2.5 molecules"),
        ("modules --count 0", "count must be"),
        ("modules --given atp", "not a species"),
        ("modules --independent R g --count 2", "--count does not go with"),
    ],
)
def test_bad_commands_get_one_line(gene, capsys, words, message):
    command, *options = words.split()
    assert main([command, gene, *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
