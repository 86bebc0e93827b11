"""Formulas, reaction lists, stoichiometry and the Wegscheider conditions."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import random_network

import thermokin as tk
from thermokin.model.expressions import apply, evaluate, number, symbol
from thermokin.model.formulas import formula, parse_formula

LEAVES = st.sampled_from([symbol("a"), symbol("b c"), number(2.5), number(-3), number(1e-9)])
BINARY = st.sampled_from(["add", "sub", "mul", "div", "pow", "lt", "eq", "min"])
EXPRESSIONS = st.recursive(
    LEAVES,
    lambda parts: (
        st.builds(apply, BINARY, parts, parts)
        | st.builds(apply, st.sampled_from(["neg", "exp"]), parts)
        | st.builds(apply, st.just("if"), parts, parts, parts)
    ),
)
TRIANGLE = "A <-> B ; k1, k2\nB <-> C ; k3, k4\nC <-> A ; k5, k6\n"


@settings(max_examples=200)
@given(EXPRESSIONS)
def test_printing_and_pickling_keep_an_expression(expr):
    assert parse_formula(formula(expr)) is expr
    assert pickle.loads(pickle.dumps(expr)) is expr


@pytest.mark.parametrize("text", ["2**3**2", "-2**2", "8/4/2", "1-2-3", "2**-1*4", "-(1+2)*3"])
def test_precedence_is_that_of_python(text):
    assert parse_formula(text).value == eval(text)


def test_a_long_sum_is_fine_and_deep_nesting_is_refused():
    expr = pickle.loads(pickle.dumps(parse_formula(" + ".join(["x"] * 5000))))
    assert evaluate(expr, {"x": 1}) == 5000
    with pytest.raises(tk.ThermokinError, match="nested more than"):
        parse_formula("(" * 5000 + "x" + ")" * 5000)


PIECES = [*'AB12.e+-*/^()<>=,;:$"# \n', "->", "<->", "rate=", "driven", "exp", "time", "k", "1e999"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", "A -> B ; ", "A->B\n"]))
def test_any_text_is_read_or_refused(pieces, head):
    with contextlib.suppress(tk.ThermokinError):
        net = tk.parse_reactions(head + "".join(pieces))
        assert tk.parse_reactions(tk.reaction_list(net)).reactions == net.reactions


def test_every_form_of_the_reaction_list():
    net = tk.parse_reactions("""
        bind:  R + A <-> RA ; 1.0, 2.0   # a comment
               2 A -> D     ; 0.1
               -> A         ; 3
        pump:  S + $ATP <=> P + $ADP ; 5, 1
        back:  P <-> S      ; kon, koff ; driven
        S -> Q              ; rate = vmax * S / (km + S)
        "Shc*" + 2B <-> "Shc*-B #2"
        kon = 1e-3
        R = r_total
        r_total = 2
    """)
    assert [r.name for r in net.reactions] == ["bind", "r2", "r3", "pump", "back", "r6", "r7"]
    assert net.species[-3:] == ("Shc*", "B", "Shc*-B #2")
    assert (net.parameters["kr_bind"], net.parameters["kf_r2"], net.initial["R"]) == (2, 0.1, 2)
    assert np.isnan(net.parameters["kr_r7"])
    assert [s.name for s in net.species_details if s.clamped] == ["ATP", "ADP"]
    assert net.reactions[4].driven
    assert tk.stoichiometry(net).loc["B", "r7"] == -2
    assert tk.parse_reactions(tk.reaction_list(net)) == net


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("B => C ; 1", "one arrow"),
        ("B <-> C ; 1", "two constants"),
        ("B -> C ; 0,5", "one constant"),
        ("B -> C 1.5", "cannot read 'C 1.5'"),
        ("B -> C ; -1", "cannot be negative"),
        ("B -> C ; 1 ; drivn", "did not expect 'drivn'"),
        ("B -> C ; rate = 2 B", r"Is a \* missing"),
        ("B -> C ; rate = epx(B)", "Did you mean 'exp'"),
        ("r1: B -> C ; 1", "already has a reaction"),
        ("Grb = 5", "Did you mean Grb2"),
        ("Grb2 = 1,5", "Decimals take a point"),
        ("k = 2 * k", "depends on itself"),
        ("k = sin(time)", "use :="),
        ("kf_r1 = 2", "already has a value"),
        ('"B -> C', "not closed"),
        ("B -> C ; Grb2", "both a species and a rate constant"),
    ],
)
def test_a_typo_is_named_with_its_place(line, message):
    with pytest.raises(tk.ThermokinError, match=rf"^model.txt, line [12]: .*{message}"):
        tk.parse_reactions(f"Grb2 -> B ; 1\n{line}", "model.txt")


def test_a_network_is_immutable():
    net = tk.parse_reactions("A -> B ; k\nk = 1")
    with pytest.raises(TypeError):
        net.parameters["k"] = 2
    assert (net.with_values({"k": 2}).parameters["k"], net.parameters["k"]) == (2, 1)
    for values, message in [({"kk": 1}, "Did you mean 'k'"), ({"k": "x"}, "finite number")]:
        with pytest.raises(tk.ThermokinError, match=message):
            net.with_values(values)


@given(st.integers(0, 10_000))
def test_null_spaces_are_exact_and_complete(seed):
    net = tk.parse_reactions(random_network(seed, 8, 7)[0])
    s = tk.stoichiometry(net)
    for vectors, matrix in [(tk.cycles(net), s), (tk.conservation_laws(net), s.T)]:
        basis = np.array([[v.get(name, 0) for name in matrix] for v in vectors]).reshape(
            -1, matrix.shape[1]
        )
        assert not (matrix.to_numpy() @ basis.T).any()
        assert len(basis) == matrix.shape[1] - np.linalg.matrix_rank(matrix)
        assert not len(basis) or np.linalg.matrix_rank(basis) == len(basis)


def test_the_matrix_w_of_the_paper():
    order = [f"k{i}" for i in (1, 3, 5, 9, 11, 15, 17, 7, 13, 2, 4, 6, 10, 12, 16, 18)]
    weights = tk.constraints(tk.examples.model("egf_erk")).weights
    assert weights.loc[["k8", "k14"], order].to_numpy().tolist() == [
        [-1, -1, 1, 0, 0, 0, 0, 1, 0, 1, 1, -1, 0, 0, 0, 0],
        [0, 0, 1, -1, -1, 0, 0, 0, 1, 0, 0, -1, 1, 1, 0, 0],
    ]


def test_the_projection_of_the_paper():
    published = tk.examples.egf_erk_as_published()
    feasible = tk.examples.model("egf_erk")
    plane = tk.constraints(published)
    projected = np.exp(plane.project(np.log([published.parameters[n] for n in plane.names])))
    np.testing.assert_allclose(projected, [feasible.parameters[n] for n in plane.names], rtol=5e-4)


@pytest.mark.parametrize(
    ("text", "varied", "formulas"),
    [
        ("A <-> B ; k, k\nB <-> C ; k3, k4\nC <-> A ; k, k6", None, {"k6": "k * k3 / k4"}),
        ("A <-> B ; a, b\nB <-> C ; a, b\nA <-> C ; a^2, b^2", None, {}),
        (TRIANGLE + "k1 = 4\nk2 = 1\nk3 = 1\nk4 = 1", ["k5", "k6"], {"k6": "4 * k5"}),
        (TRIANGLE.replace("k6", "k6 ; driven"), None, {}),
        (TRIANGLE + "k6 = 0", None, {}),
        ("A + $T <-> B + $D ; a, b\nB <-> A ; c, d", None, {}),
        (TRIANGLE + "k2 = k1 * kd", None, {"k6": "k3 * k5 / (kd * k4)"}),
    ],
)
def test_shared_fixed_and_driven_constants(text, varied, formulas):
    plane = tk.constraints(tk.parse_reactions(text), varied)
    assert {name: str(value) for name, value in plane.formulas.items()} == formulas


def test_contradictions_name_the_cycle_and_the_values():
    net = tk.parse_reactions(TRIANGLE + "".join(f"k{i} = {i}\n" for i in range(1, 7)))
    with pytest.raises(tk.ThermokinError, match=r"r1 \+ r2 \+ r3 is 3.2-fold .* k1 = 1, k2 = 2"):
        tk.constraints(net, [])
    with pytest.raises(tk.ThermokinError, match=r"k1 \+ k7, which is not a product of powers"):
        tk.constraints(tk.parse_reactions(TRIANGLE.replace("k1", "k1 + k7")))


@pytest.mark.parametrize("name", ["egf_erk", "binding_square"])
def test_equilibrium_is_where_the_solver_ends(name):
    net = tk.repair(tk.examples.model(name))
    np.testing.assert_allclose(tk.equilibrium(net), tk.simulate(net, np.inf)[0], rtol=1e-8)


@given(st.floats(-12, 12), st.floats(-9, 3))
def test_equilibrium_of_very_tight_and_very_weak_binding(log_kd, log_receptor):
    kd, r = 10**log_kd, 10**log_receptor
    rest = tk.equilibrium(tk.parse_reactions(f"R + L <-> RL ; 1, {kd}\nR = {r}\nL = 3"))
    total = r + 3 + kd
    assert rest["RL"] == pytest.approx(
        6 * r / (total + ((r - 3) ** 2 + kd * (2 * total - kd)) ** 0.5), rel=1e-9
    )


def test_equilibrium_with_absent_and_clamped_species():
    net = tk.parse_reactions("R + $L <-> RL ; 1, 2\nR + X <-> RX ; 1, 1\nR = 3\nL = 4")
    table = tk.equilibrium(net, {"ligand": {}, "none": {"L": 0}})
    np.testing.assert_allclose(table, [[1, 4, 2, 0, 0], [3, 0, 0, 0, 0]])
    with pytest.raises(tk.ThermokinError, match="out of balance"):
        tk.equilibrium(tk.examples.egf_erk_as_published())
