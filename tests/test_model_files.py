"""SBML, Antimony and BioNetGen files: what is read, what is written, and what is refused."""

import difflib
import gzip
import math
import pickle
import sys
from dataclasses import replace

import libsbml
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thermokin as tk
from thermokin.io.antimony import parse_antimony
from thermokin.io.bionetgen import parse_bionetgen
from thermokin.io.files import read_text
from thermokin.io.sbml import parse_sbml
from thermokin.io.sbml_export import to_sbml

CORE = 'xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'
MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'


def math_of(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2]


def with_rule(math, functions=()):
    definitions = "".join(
        f'<functionDefinition id="{name}">{math_of(body)}</functionDefinition>'
        for name, body in functions
    )
    return f"""<sbml {CORE}><model>
        <listOfFunctionDefinitions>{definitions}</listOfFunctionDefinitions>
        <listOfParameters>
          <parameter id="x" value="0.5" constant="true"/><parameter id="y" constant="false"/>
        </listOfParameters>
        <listOfRules><assignmentRule variable="y">{math}</assignmentRule></listOfRules>
        </model></sbml>"""


def sbml_errors(text):
    document = libsbml.readSBMLFromString(text)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.checkConsistency()
    found = map(document.getError, range(document.getNumErrors()))
    return [error.getMessage() for error in found if error.isError() or error.isFatal()]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sec(x) + csc(x) + cot(x)", 1 / math.cos(0.5) + 1 / math.sin(0.5) + 1 / math.tan(0.5)),
        ("sech(x) * csch(x) * coth(x)", 1 / math.sinh(0.5) ** 2),
        ("arcsec(4 * x) + arccsc(4 * x)", math.pi / 2),
        ("arccot(-2 * x)", -math.pi / 4),
        (
            "arcsech(x) + arccsch(x) + arccoth(4 * x)",
            math.acosh(2) + math.asinh(2) + math.atanh(0.5),
        ),
        ("root(3, -16 * x) + sqrt(8 * x) + root(4, 32 * x)", 2),
        ("log(2, x) + log10(200 * x) + ln(exponentiale)", 2),
        ("quotient(-14 * x, 2)", -3),
        ("rem(-14 * x, 2)", -1),
        ("rem(14 * x, -2)", 1),
        ("factorial(10 * x)", 120),
        ("xor(x, x > 0, true)", 1),
        ("implies(x > 0, x > 1) + not(x) + and() + or()", 1),
        ("gt(3, 2, x) + leq(x, x, 0) + eq(x, x, 0.5) + neq(x, 1)", 3),
        ("max(x) + min(3, x, 2) + plus() + times()", 2),
        ("piecewise(1, x > 1, 2, x > 0, 3)", 2),
        ("piecewise(1, x > 1)", math.nan),
        ("ceil(-x) + floor(-x) + abs(-x)", -0.5),
        ("avogadro * x", 3.011070895e23),
    ],
)
def test_mathml_operators_in_and_out(formula, expected):
    net = parse_sbml(with_rule(math_of(formula)))
    exported = to_sbml(replace(net, source=None))
    assert not sbml_errors(exported)
    for each in (net, parse_sbml(exported)):
        assert each.start["y"] == pytest.approx(expected, nan_ok=True)


def test_a_function_sees_its_arguments_and_not_its_callers():
    functions = [("inner", "lambda(a, x, a - x)"), ("outer", "lambda(x, a, inner(x, 10 * a))")]
    assert parse_sbml(with_rule(math_of("outer(7, x)"), functions)).start["y"] == 2


def test_a_local_parameter_hides_a_global_one_and_takes_a_free_name():
    net = parse_sbml(f"""<sbml {CORE}><model>
        <listOfParameters>
          <parameter id="k" value="1" constant="true"/>
          <parameter id="r_k" value="2" constant="true"/>
        </listOfParameters>
        <listOfReactions><reaction id="r" reversible="false"><kineticLaw>{math_of("k * r_k")}
          <listOfLocalParameters><localParameter id="k" value="5"/></listOfLocalParameters>
        </kineticLaw></reaction></listOfReactions></model></sbml>""")
    assert net.parameters == {"k": 1, "r_k": 2, "r_k_": 5}
    assert parse_sbml(to_sbml(net.with_values({"r_k_": 7}))).start["r"] == 14


def test_level_1_is_converted():
    net = parse_sbml("""<sbml xmlns="http://www.sbml.org/sbml/level1" level="1" version="2"><model>
        <listOfCompartments><compartment name="c" volume="2"/></listOfCompartments>
        <listOfSpecies><species name="A" compartment="c" initialAmount="6"/></listOfSpecies>
        <listOfReactions><reaction name="r">
          <listOfReactants><speciesReference species="A"/></listOfReactants>
          <kineticLaw formula="4 * A"/>
        </reaction></listOfReactions></model></sbml>""")
    assert net.start["r"] == 12


def submodel_of(source):
    return f"""<sbml {CORE} {COMP}><model id="top">
        <comp:listOfSubmodels><comp:submodel comp:id="s" comp:modelRef="e"/></comp:listOfSubmodels>
        </model><comp:listOfExternalModelDefinitions>
        <comp:externalModelDefinition comp:id="e" comp:source="{source}"/>
        </comp:listOfExternalModelDefinitions></sbml>"""


def test_a_submodel_is_read_from_a_file_beside_the_model(tmp_path):
    folder = tmp_path / "my models"
    folder.mkdir()
    (folder / "part.xml").write_text(
        with_rule(math_of("2 * x")).replace("<model>", '<model id="m">')
    )
    (folder / "top.xml").write_text(submodel_of("part.xml"))
    assert tk.read_model(folder / "top.xml").start == {"s__x": 0.5, "s__y": 1}


def nested_submodels(levels):
    def part(level):
        copies = (f'<comp:submodel comp:id="s{i}" comp:modelRef="m{level}"/>' for i in range(10))
        return f"<comp:listOfSubmodels>{''.join(copies)}</comp:listOfSubmodels>"

    inner = "".join(
        f'<comp:modelDefinition id="m{i}">{part(i + 1) * (i < levels)}</comp:modelDefinition>'
        for i in range(levels + 1)
    )
    return f"""<sbml {CORE} {COMP}><model>{part(0)}</model>
        <comp:listOfModelDefinitions>{inner}</comp:listOfModelDefinitions></sbml>"""


DOUBLING = [("f0", "lambda(a, a + 1)")]
DOUBLING += [(f"f{i + 1}", f"lambda(a, f{i}(f{i}(a)))") for i in range(40)]
BAD_SBML = {
    "not well-formed XML.*line 1": "<sbml><model></sbml>",
    "not SBML": "<html/>",
    "no model": f"<sbml {CORE}/>",
    "DOCTYPE": '<!DOCTYPE sbml [<!ENTITY e "text">]><sbml>&e;</sbml>',
    "nested more than": with_rule(MATH.format("<apply><minus/>" * 9999 + "</apply>" * 9999)),
    "formula has more than": with_rule(
        MATH.format(f"<apply><plus/>{'<cn>1</cn>' * 50_000}</apply>")
    ),
    "calls itself": with_rule(math_of("f(x)"), [("f", "lambda(a, f(a))")]),
    "expand to more than": with_rule(math_of("f40(x)"), DOUBLING),
    "f takes 1": with_rule(math_of("f(x, x)"), [("f", "lambda(a, a)")]),
    "'g' is not a function": with_rule(math_of("g(x)")),
    "cannot take 1": with_rule(MATH.format("<apply><divide/><ci>x</ci></apply>")),
    "'z' is not defined": with_rule(math_of("z")),
    "y depends on itself": with_rule(math_of("y + 1")),
    "line 4 is not valid SBML.*value": with_rule(math_of("x")).replace("0.5", "0,5"),
    "'x' is used twice": with_rule(math_of("x")).replace('id="y"', 'id="x"'),
    "never fetched": submodel_of("https://models.invalid/part.xml"),
    "'absent.xml' is not in": submodel_of("absent.xml"),
    "contains itself": submodel_of("model.xml"),
    "limit is 2,000 submodels": nested_submodels(9),
}


@pytest.mark.parametrize("message", BAD_SBML)
def test_bad_sbml_is_refused_in_one_line(tmp_path, message):
    (tmp_path / "model.xml").write_text(BAD_SBML[message])
    with pytest.raises(tk.ThermokinError, match=message) as caught:
        tk.read_model(tmp_path / "model.xml")
    assert str(caught.value).count("model.xml: ") == 1
    assert "\n" not in str(caught.value)


def test_the_longest_sum_that_is_allowed_is_read():
    net = parse_sbml(with_rule(MATH.format(f"<apply><plus/>{'<ci>x</ci>' * 19_000}</apply>")))
    assert net.start["y"] == 9500


def test_a_required_package_is_named():
    package = 'xmlns:q="http://www.sbml.org/sbml/level3/version1/qual/version1" q:required="true"'
    assert parse_sbml(f"<sbml {CORE} {package}><model/></sbml>").unsupported == (
        "the SBML package q",
    )


NAMES = st.text("aB_1 *-<&é'", min_size=1, max_size=4)
VALUES = st.floats(1e-300, 1e300)


@given(st.lists(NAMES, min_size=5, max_size=5, unique=True), st.tuples(VALUES, VALUES, VALUES))
def test_a_reaction_list_survives_export(names, values):
    a, b, c, step, k = (f'"{name}"' for name in names)
    net = tk.parse_reactions(f"""
        {step}: 2 {a} + ${b} <-> {c} ; {values[0]!r}, 2 * {k} ; driven
        {c} -> ; rate = {k} * {c} / (compartment + {a})
        -> {a} ; {values[1]!r}
        {k} = {values[2]!r}
        {a} = {k} / 3
        compartment := 1 + time""")
    text = to_sbml(net)
    assert not sbml_errors(text)
    again = parse_sbml(text)
    assert replace(again, reactions=tuple(replace(r, modifiers=()) for r in again.reactions)) == net
    changed = again.with_values({names[0]: 0.1 + 0.2, names[4]: 1 / 3})
    assert not sbml_errors(to_sbml(changed))
    assert parse_sbml(to_sbml(changed)) == changed


def test_a_law_that_another_tool_edited_is_no_longer_mass_action():
    text = to_sbml(tk.parse_reactions("2 A -> B ; 3\nA = 2"))
    assert parse_sbml(text).reactions[0].constants
    edited = parse_sbml(text.replace("<cn>2</cn>", "<cn>3</cn>"))
    assert not edited.reactions[0].constants
    assert edited.start["r1"] == 24
    assert parse_sbml(text.replace('size="1.0"', 'size="2"')).start["r1"] == 24


def test_a_model_without_constants_exports_and_comes_back(tmp_path):
    net = tk.parse_reactions("A + B <-> C")
    tk.write_sbml(net, tmp_path / "model.XML.gz")
    assert not sbml_errors(gzip.decompress((tmp_path / "model.XML.gz").read_bytes()).decode())
    assert tk.read_model(tmp_path / "model.XML.gz") == net
    with pytest.raises(tk.ThermokinError, match="No such file"):
        tk.write_sbml(net, tmp_path / "absent" / "model.xml")


def test_published_models_go_back_with_only_the_changed_value_different(shared):
    for path in sorted((shared / "data/biomodels").glob("*.xml*"))[::3]:
        net, text = tk.read_model(path), read_text(path)
        assert to_sbml(net) == text
        name = [name for name in net.parameters if net.values[name].op == "number"][-1]
        changed = pickle.loads(pickle.dumps(net)).with_values({name: 1 / 7})
        written = to_sbml(changed)
        lines = difflib.unified_diff(text.splitlines(), written.splitlines(), n=0)
        assert [line[0] for line in lines][2:] == ["@", "-", "+"]
        assert parse_sbml(written) == changed


def test_setting_a_value_removes_its_initial_assignment(shared):
    net = tk.read_model(shared / "data/biomodels/BIOMD0000000591.xml")
    formulas = [name for name, value in net.values.items() if value.op != "number"]
    written = to_sbml(net.with_values(dict.fromkeys(formulas, 2.5)))
    assert "nitialAssignment" in net.source.text
    assert "nitialAssignment" not in written
    assert not sbml_errors(written)
    assert {parse_sbml(written).start[name] for name in formulas} == {2.5}


def test_a_model_without_rate_laws_loads(shared):
    net = tk.read_model(shared / "data/networks/BIOMD0000001095.xml.gz")
    assert tk.stoichiometry(net).shape == (826, 1025)


def test_a_net_file_and_its_sbml_have_the_same_rates(shared):
    direct, sbml = (
        tk.read_model(shared / f"data/networks/egfr_net.{e}") for e in ("net", "xml.gz")
    )
    assert (len(direct.species), len(direct.reactions)) == (356, 3749)
    state = np.random.default_rng(0).uniform(1, 2, 356)
    nets = [net.with_values(dict(zip(net.species, state, strict=True))) for net in (direct, sbml)]
    ours, theirs = ([net.start[r.name] for r in net.reactions] for net in nets)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


NET = """begin parameters
 1 k 2  # a comment
 2 r1 3 * _pi
end parameters
begin species
 1 $S() 6
 2 @cell::E(s~P) k
 3 P() 0
end species
begin functions
 1 f() if(total > 1, k, 0) + time()
end functions
begin reactions
 1 0 3 k
 2 1,2 2,3 Sat k 4
 3 1 3 0.5*Hill k 6 2
 4 1,2 2,3 MM k 1
 5 1 0 f
end reactions
begin groups
 1 total 1,3*2
 2 empty
end groups"""


def test_bionetgen_rate_laws():
    net = parse_bionetgen(NET)
    free = (3 + math.sqrt(9 + 24)) / 2
    rates = [2, 2 * 6 * 2 / 10, 0.5, 4 * free / (1 + free), 12]
    assert [net.start[r.name] for r in net.reactions] == pytest.approx(rates)
    assert net.species_details[0].clamped
    assert (net.start["total"], net.start["empty"], net.start["r1"]) == (12, 0, 3 * math.pi)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 0 3 k", "1 0 9 k", "line 14: no species has the number '9'"),
        ("1 0 3 k", "1 0 3 kk", "'kk' is not defined"),
        ("1 0 3 k", "1 0 3", "line 14"),
        ("MM k 1", "MM k", "line 17: MM does not fit"),
        ("end groups", "", "cut short"),
        ("3 P() 0", "2 P() 0", "line 8: two species"),
        ("begin groups", "begin things", "line 20: the block 'things'"),
    ],
)
def test_bad_net_files(old, new, message):
    with pytest.raises(tk.ThermokinError, match=message):
        parse_bionetgen(NET.replace(old, new), "model.net")


def test_antimony_with_an_import(tmp_path):
    pytest.importorskip("antimony")
    (tmp_path / "part.ant").write_text("model part\n J: A -> ; k * A; A = 3; k = 2\nend\n")
    (tmp_path / "top.ant").write_text('import "part.ant"\nmodel top\n p: part(); p.k = 5\nend')
    assert tk.read_model(tmp_path / "top.ant").start["p_J"] == 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> B; k *\n", "line 1"),
        ("", "no model"),
        (f"x = {'(' * 500}1{')' * 500}", "nested"),
        (f"x = {'1 + ' * 9000}1", "operators"),
        ("".join(f"model m{i + 1}()\na: m{i}(); b: m{i}()\nend\n" for i in range(40)), "submodels"),
    ],
    ids=["syntax", "empty", "deep", "long", "nested"],
)
def test_bad_antimony(text, message):
    pytest.importorskip("antimony")
    with pytest.raises(tk.ThermokinError, match=message):
        parse_antimony(text)


def test_antimony_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "antimony", None)
    with pytest.raises(tk.ThermokinError, match=r"pip install antimony"):
        parse_antimony("x = 1")


def test_constraint_elements_are_named():
    constraints = (
        f"<listOfConstraints><constraint>{math_of('x < 1')}</constraint></listOfConstraints>"
    )
    with pytest.warns(UserWarning, match="constraint elements"):
        parse_sbml(with_rule(math_of("x")).replace("</model>", f"{constraints}</model>"))
