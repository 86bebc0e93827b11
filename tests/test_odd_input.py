"""Damaged files, files as people type them, and names that look like HTML or like formulas."""

import csv
import io
import json
import random
import re
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import thermokin as tk
from thermokin.cli.main import main
from thermokin.inference.rounds import Checkpoint
from thermokin.io.antimony import parse_antimony
from thermokin.io.bionetgen import parse_bionetgen
from thermokin.io.mathml import mathml
from thermokin.io.sbml import parse_sbml
from thermokin.io.sbml_export import to_sbml
from thermokin.model.formulas import parse_formula
from thermokin.plots.fits import KINDS
from thermokin.plots.report import report

MODEL = """bind: R + $A <-> "RA*" ; 1.5, 2 * k ; driven
2 R -> ; rate = k * R / (0.5 + R) * light
k = 1e-3
R = 2 * k
light := piecewise(1, time < 60, 0)
"""
NET = """begin parameters
1 k 1.5
end parameters
begin species
1 A(b) 100
2 $B() k
end species
begin reactions
1 1,2 2 0.5*k
2 1,2 2,2 MM k k
end reactions
begin groups
1 total 1,2*2
end groups
"""
SAVED = Path(__file__).parent / "data/format_1.nc"
PIECES = [*'"<>&;,:=$#()*-^. \n\0é−', "", "1e999", "0/0", "nan", "time", "driven", "end", "->"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text, name="table.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def mutants(text, count, parts=r"\w+|\W"):
    rng = random.Random(0)
    spans = [match.span() for match in re.finditer(parts, text)]
    for _ in range(count):
        (a, b), (c, d) = rng.choices(spans, k=2)
        yield text[:a] + rng.choice([text[c:d], rng.choice(PIECES)]) + text[rng.choice([a, b]) :]


def damaged(content, count):
    rng = random.Random(0)
    for _ in range(count):
        at = rng.randrange(rng.choice([min(len(content), 600), len(content)]))
        yield content[:at] + rng.randbytes(1) + content[at + 1 :] * (rng.random() < 0.9)


def accepted(read, sources):
    results = []
    for source in sources:
        try:
            results.append(read(source))
        except tk.ThermokinError as error:
            assert len(str(error).splitlines()) == 1  # noqa: PT017
    assert results
    return results


def through_sbml(net):
    again = parse_sbml(to_sbml(replace(net, source=None)))
    return replace(again, reactions=tuple(replace(r, modifiers=()) for r in again.reactions))


def test_a_mutated_reaction_list_is_refused_or_survives_both_formats():
    for net in accepted(tk.parse_reactions, mutants(MODEL, 400)):
        assert tk.parse_reactions(tk.reaction_list(net)) == net
        assert "\0" in net.source.text or through_sbml(net) == net


def test_a_mutated_formula_is_refused_or_survives_printing():
    text = 'piecewise(-a^2, time < 3 && !"b ^ c", min(1e-3, x, y) / ln(2 + y))'
    for expr in accepted(parse_formula, mutants(text, 1500)):
        assert parse_formula(str(expr)) is expr


def test_a_mutated_net_file_is_refused_or_survives_export():
    for net in accepted(parse_bionetgen, mutants(NET, 400)):
        assert "\0" in net.source.text or through_sbml(net) == net


def test_mutated_sbml_is_refused_or_survives_export():
    values = r'(?<==")[^"]*(?=")|(?<=>)[^<\n]+(?=<)|<\w+/>'
    for net in accepted(parse_sbml, mutants(to_sbml(tk.parse_reactions(MODEL)), 400, values)):
        np.testing.assert_equal(dict(through_sbml(net).initial), dict(net.initial))


def test_mutated_antimony_is_read_or_refused():
    accepted(parse_antimony, mutants("J: A -> B; k * A\nk = 0.1\nat time > 2: A = 1\n", 150))


def test_mutated_conditions_are_read_or_refused():
    texts = mutants("condition,R,k\ncontrol,,\nhigh,1200.5,0.25\n", 300)
    assert all(accepted(lambda text: tk.read_conditions(written(text)), texts))


def test_a_damaged_workbook_is_refused_or_unchanged():
    def read(content):
        Path("book.xlsx").write_bytes(content)
        return tk.read_data("book.xlsx").value.tolist()

    pd.DataFrame({"time": [1, 2], "A": [3, 4]}).to_excel("whole.xlsx", index=False)
    assert all(x == [3, 4] for x in accepted(read, damaged(Path("whole.xlsx").read_bytes(), 150)))
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("cut.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name).replace(b"<v>4</v>", b"<v>four</v>"))
    with pytest.raises(tk.ThermokinError, match="damaged"):
        tk.read_data("cut.xlsx")


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_fit_is_refused_or_can_be_shown():
    def read(content):
        Path("fit.nc").write_bytes(content)
        return tk.load("fit.nc")

    for fit in accepted(read, damaged(SAVED.read_bytes(), 100)):
        assert repr(fit)
    xr.load_dataset(SAVED).isel(other_free=[0]).to_netcdf("cut.nc", engine="scipy")
    with pytest.raises(tk.ThermokinError, match="do not belong"):
        tk.load("cut.nc")


def test_a_damaged_checkpoint_is_refused_or_its_round_is_done_again():
    def recall(content=None):
        if content is not None:
            Path("log").write_bytes(content)
        log = Checkpoint("log", {"seed": 1})
        return log.header["seed"], log.recall([np.ones(2)], lambda: [np.arange(3)])[0].tolist()

    recall()
    assert all(x == [0, 1, 2] for _, x in accepted(recall, damaged(Path("log").read_bytes(), 300)))
    for header in (b"[]", b"{}", b'{"seed": "1"}'):
        with pytest.raises(tk.ThermokinError, match="not a checkpoint"):
            recall(b"thermokin checkpoint\n" + header + b"\n")


@pytest.mark.parametrize(
    "text",
    [
        '"A−1" -> ; rate = 1e−3 * "A−1" − 1',
        '"a ^ b" -> ; rate = 2 * "a ^ b"',
        'A -> ; "driven"',
        "0.00001 A -> B ; 1",
        f"A -> ; rate = piecewise({'k, time < 1, ' * 150}0)",
        f"A -> ; rate = min({'k, ' * 150}A)",
    ],
    ids=range(6),
)
def test_awkward_reaction_lists_come_back(text):
    net = tk.parse_reactions(text)
    assert set(net.parameters) <= {"driven", "k", "kf_r1"}
    assert tk.parse_reactions(tk.reaction_list(net)) == net


def test_what_could_not_be_read_back_is_not_written():
    with pytest.raises(tk.ThermokinError, match="cannot spell"):
        tk.reaction_list(parse_bionetgen(NET.replace("A(b)", 'A("b)')))
    with pytest.raises(tk.ThermokinError, match=r"write it as SBML.*k cannot be negative"):
        tk.reaction_list(parse_bionetgen(NET.replace("1.5", "-1.5").replace("0.5*k", "k")))
    with pytest.raises(tk.ThermokinError, match=r"write it as SBML.*nested"):
        tk.reaction_list(tk.parse_reactions(f"A -> ; rate = {'k < A && ' * 150}A"))
    with pytest.raises(tk.ThermokinError, match="XML cannot hold"):
        to_sbml(tk.parse_reactions('"A\x01" -> B'))


@pytest.mark.parametrize("write", [str, lambda expr: mathml(expr, {"x": "x"})])
def test_writing_a_long_sum_takes_little_memory(write):
    expr = parse_formula(" + ".join(["x"] * 10_000))
    tracemalloc.start()
    try:
        write(expr)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("m.xml", "<cn>60", "<cn>6,5", "'6,5', which is not a number"),
        ("m.xml", "<cn>60", '<cn type="integer">6.5', "not a whole number"),
        ("m.xml", "<cn>60", '<cn type="e-notation">6,5<sep/>1', "'6,5'"),
        ("m.xml", "<ci>light", "<ci> ", "is empty"),
        ("m.net", "end reactions", "end reactions\n3 1 0 k", "line 12: this entry is in no block"),
        ("m.net", "2 1,2 2,2", "1 1,2 2,2", "two reactions have the number 1"),
        ("m.net", "$B()", "$", "no name"),
        ("m.ant", "k * A", "ké * A", "line 1.*ASCII"),
        ("m.ant", "\n", "\n\0", "NUL"),
    ],
)
def test_a_fault_in_a_model_is_named(name, old, new, message):
    texts = {"m.xml": to_sbml(tk.parse_reactions(MODEL)), "m.net": NET}
    text = texts.get(name, "A -> B; k * A\nk = 1")
    with pytest.raises(tk.ThermokinError, match=f"{name}.*{message}"):
        tk.read_model(written(text.replace(old, new), name))


def test_models_as_people_type_them():
    assert parse_bionetgen(NET.replace("begin reactions", "Begin Reactions")) == parse_bionetgen(
        NET
    )
    assert parse_antimony("k\xa0= 2").parameters == {"k": 2}


@pytest.mark.parametrize(
    "text",
    [
        "Time course, run 3, Monday\ntime,A\n1,2\n",
        "Time course of binding\ntime A\n1 2\n",
        "# time, in minutes\ntime,A\n1,2\n#2,3\n",
        "# time,A\n1,2\n",
        "#  time  A\n  1  2\n",
        "#,time,A\n7,1,2\n",
        '"Time\n(min)",A\n1,2',
    ],
)
def test_the_header_is_told_from_a_title(text):
    assert tk.read_data(written(text)).to_numpy().tolist() == [["default", 1, "A", 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('time,A,notes\n1,2,"spilt\n2,3,\n', "a quote in row 2 is not closed"),
        ("time,A\n1,2\n#REF!,3\n", "row 3: time is '#REF!'"),
        ("condition,time,A\nwt,1,2\n#2,1,3\n", "row 3: #2 could be a condition or a comment"),
        (",time,A\nwt,1,2\nko,1,3\n", "row 2: 'wt' stands in a column with no name"),
        ("time A B\n1    3\n", "row 2: with spaces between cells"),
        ("Time course, run 3\ntime,A\n1,2\n", "both row 1 and row 2 could be the header"),
        ('time,"A\n(nM)"\n1,x\n', r"A \(nM\) is 'x'"),
    ],
)
def test_nothing_in_a_table_is_dropped_in_silence(text, message):
    with pytest.raises(tk.ThermokinError, match=message):
        tk.read_data(written(text))


def test_a_data_frame_has_no_comments():
    data = tk.read_data(written("time,condition,A\n1,wt,2\n1,#2,3\n"))
    assert tk.read_data(data).condition.tolist() == ["wt", "#2"]


def test_conditions_under_a_title_and_in_another_case():
    net = tk.parse_reactions("A -> a ; kon")
    table = written("Conditions\ncondition,a,KON\nlow,1,2\n")
    assert tk.read_conditions(table, net) == {"low": {"a": 1, "kon": 2}}
    with pytest.raises(tk.ThermokinError, match="two columns are called kon"):
        tk.read_conditions(written("condition,kon,KON\nlow,1,2\n"), net)


def test_a_table_of_estimates(capsys):
    rows = [f"{i},{2 * i}" for i in range(1, 21)]
    noted = written("Fits; run 3\na,b,Remarks\n" + ",checked\n".join(rows))
    assert main(["identify", noted, "--csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[:, 0].tolist() == ["a", "b"]
    for lines, message in [(rows, "no header row"), (["a,b", "#DIV/0!,1", *rows], "row 2: a is")]:
        assert main(["identify", written("\n".join(lines))]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("parameters", "\tlog\t", "\tLog\t", "row 2: 'Log' is not a value of parameterScale"),
        ("parameters", "1.5", "1,5", "row 2: nominalValue is '1,5'"),
        ("observables", "Transformation", "transformation", "as observableTransformation"),
        ("conditions", "c_default", "c_default\nc_default", "row 3: c_default has two rows"),
        ("conditions", "c_default", "c_default ", "row 2: .* Remove the spaces"),
        ("measurements", "\t", ",", "tabs between its cells"),
        ("measurements", "\t2.0\t", "\t\t", "row 3: time is blank"),
    ],
)
def test_a_fault_in_a_petab_table_is_named(table, old, new, message):
    data = pd.DataFrame({"time": [1, 2], "A": [0.2, 0.05]})
    problem = tk.write_petab(tk.Problem(tk.parse_reactions("A -> ; 1.5\nA = 1"), data), "petab")
    path = Path(f"petab/{table}.tsv")
    written(path.read_text().replace(old, new), path)
    with pytest.raises(tk.ThermokinError, match=f"{table}.tsv.*{message}"):
        tk.read_petab(problem)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sheet", "one"], "has no sheet 'one'"),
        (["--output", ""], "the output is empty"),
        (["--observable", "=A"], "NAME=FORMULA"),
        (["--observable", "y=A", "--observable", "y=2*A"], "defines y twice"),
        (["--fix", "k1", "--fix", "k2"], "nothing to fit"),
    ],
)
def test_no_option_is_ignored(options, message, capsys):
    model = written("A <-> B ; k1, k2\nk1 = 1\nk2 = 1\nA = 1", "model.txt")
    assert main(["fit", model, written("time,A\n1,0.6\n"), *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("audit", "temperature tolerance driven"),
        ("repair", "weights fixed output"),
        ("simulate", "until times points report conditions"),
        ("modules", "count min-size given"),
    ],
)
def test_any_value_of_an_option_is_used_or_refused(command, options, capsys):
    model = written("A <-> B ; 2, 1\nB <-> C ; 3, 1\nC <-> A ; 1, 1\nA = 1", "model.txt")
    for option in options.split():
        for value in ("nan", "inf", "-1", "0", "9" * 25, "x", "=", "r1=nan", "."):
            code = main([command, model, f"--{option}={value}"])
            assert capsys.readouterr().err.count("\n") == (code == 2)


# Every kind of name starts as a spreadsheet's formula does, and holds markup.
def odd(name):
    return f"{'=@+-'[ord(name[-1]) % 4]}<img src=x></script>'\\{name}"


A, B, C, D, P, Q, K = map(odd, "ABCDpqk")
SIGNAL, LOW, HIGH = odd("y"), odd("low"), odd("high")
CONDITIONS = {LOW: {}, HIGH: {A: 20}}
TIMES = [0.1, 0.3, 1, 3]
ODD_MODEL = f"""
"{odd("a")}": "{A}" <-> "{B}" ; "{P}" * "{Q}", 1
"{odd("b")}": "{B}" <-> "{C}" ; "{K}", 1
"{odd("c")}": "{C}" <-> "{A}" ; 1, 0.6
"{odd("d")}": "{C}" -> "{D}" ; 0.1
"{P}" = 2
"{Q}" = 1
"{K}" = 3
"{A}" = 10
"""


@pytest.fixture(scope="module")
def net():
    return tk.parse_reactions(ODD_MODEL)


@pytest.fixture(scope="module")
def problem(net):
    data = tk.synthetic_data(net, TIMES, conditions=CONDITIONS, sigma=0.05, seed=0)
    data["observable"] = data["observable"].replace(D, SIGNAL)
    data.attrs = {"time": f"time ({odd('s')})"}
    options = {"estimate": [P, Q, K], "driven": [odd("c")], "noise": tk.Noise(each=True)}
    return tk.Problem(net, data, CONDITIONS, {SIGNAL: f'"{D}"'}, **options)


def assert_text(*things):
    for thing in things:
        if hasattr(thing, "to_plotly_json"):
            shown = json.dumps(json.loads(thing.to_json()))
        else:
            shown = thing if isinstance(thing, str) else thing._repr_html_()
        shown = re.sub(r'"legendgroup": "[^"]*"', "", shown)  # a key, which plotly never shows
        assert not re.findall(".{0,60}(?:<img|</script).{0,30}", shown)


def test_names_stay_text_in_views_of_a_model(net):
    audit, modules = tk.audit(net), tk.modularize(net)
    assert_text(net, audit, modules, tk.independent(net, A, D), tk.sample_paths(net, 1, seed=0)[0])
    assert_text(tk.plot_network(net), audit.plot(), modules.plot(), tk.plot_kig(net, modules))
    assert_text(tk.plot_ensemble(tk.gillespie(net, TIMES, 3, 0)))
    design = tk.evaluate_design(tk.repair(net), CONDITIONS, TIMES, sigma=0.1)
    assert_text(design, design.plot({odd("other"): design}))


def test_names_stay_text_in_views_of_a_fit(problem):
    fit = tk.fit(problem, seed=0, budget=2000, starts=4)
    assert_text(fit, *map(fit.plot, KINDS))
    assert "<img src=x" not in report(fit, odd("title"))
    found = tk.identifiability(problem, 0, fits=30)
    profiles = found.profile([K])
    assert found.groups
    assert_text(found, found.mota, profiles, profiles.plot(), found.mota.plot())
    assert_text(*map(found.plot, ["fits", "groups", "transforms"]))


def test_names_stay_text_in_dashboards_and_their_python(net, problem):
    def assert_widget(widget):
        assert not getattr(widget, "description_allow_html", False)
        if type(widget).__name__ in ("HTML", "Chart"):
            assert_text(getattr(widget, "spec", None) or widget.value)
        for child in getattr(widget, "children", ()):
            assert_widget(child)

    for board in [
        tk.CyclesDashboard(net).move({K: 2}).lock(P).repair(),
        tk.SimulationDashboard(net).move({A: 5}),
        tk.ModulesDashboard(net).set(a=[A], b=[D], given=[C]),
        tk.PriorsDashboard(problem).set(target=K, kappa0=1),
        tk.IdentifiabilityDashboard(problem, fits=30).set(axes=[P, Q, K]),
        tk.IdentifiabilityDashboard(problem, fits=30).fix(),
        tk.DesignDashboard(net, CONDITIONS, TIMES, sigma=0.1, driven=[odd("c")]),
    ]:
        assert not board.wait().error
        assert_widget(board.view)
        exec(
            board.code,
            {"tk": tk, "np": np, "net": net, "problem": problem, "conditions": CONDITIONS},
        )


def test_names_stay_text_in_what_commands_write(net, problem, capsys):
    model = written(ODD_MODEL, "model.txt")
    conditions = written(f"condition,{A}\n{LOW},\n{HIGH},20")
    problem.data.to_csv("data.csv", index=False)
    pd.DataFrame({P: np.arange(1, 21), Q: np.arange(1, 21) ** 2}).to_csv("fits.csv", index=False)
    stated = [model, "data.csv", "--conditions", conditions, f"--driven={odd('c')}"]
    stated += [f"--estimate={name}" for name in (P, Q, K)]
    written(Path("data.csv").read_text().replace(SIGNAL, D), "data.csv")
    tables = []
    for words in [
        ["simulate", model, "--conditions", conditions],
        ["simulate", model, "--stochastic", "--runs", "2"],
        ["simulate", model, "--stochastic", "--moments", "--runs", "2"],
        ["identify", "fits.csv", "--csv"],
        ["identify", *stated, "--fits", "30", "--csv"],
        ["identify", *stated, "--fits", "30", "--csv", f"--profile={K}"],
    ]:
        assert main(words) == 0
        tables.append(capsys.readouterr().out)
    main(["audit", model, "--cycles", "1.out", "--reactions", "2.out", "--plot", "1.html"])
    main(["repair", model, "--changes", "3.out"])
    main(["modules", model, "-o", "4.out", "--plot", "2.html", "--graphml", "tree", "--kig", "kig"])
    main(["fit", *stated, "--method", "mode", "-o", "fit"])
    tables += [
        Path(name).read_text() for name in ("1.out", "2.out", "3.out", "4.out", "fit/summary.csv")
    ]
    for table in tables:
        cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row if "<img" in cell]
        assert cells
        assert not [cell for cell in cells if cell[0] in "=@+-"]
    for page in ("1.html", "2.html", "fit/report.html"):
        assert "<img src=x" not in Path(page).read_text(encoding="utf-8")
    assert set(nx.read_graphml("kig")) == set(net.species)
    assert_text(Path("kig").read_text(), Path("tree").read_text(), to_sbml(net))
    assert tk.read_model("fit/model.txt").species == net.species


@pytest.mark.parametrize(
    "job",
    [
        *(tk.audit, tk.repair, tk.constraints, tk.cycles, tk.conservation_laws, tk.equilibrium),
        *(tk.steady_state, tk.modularize, tk.reaction_list, tk.plot_network, to_sbml),
    ],
)
def test_a_path_in_place_of_a_model_is_named(job):
    with pytest.raises(tk.ThermokinError, match="Use read_model"):
        job("model.xml")
