"""The independence graph and the modules, against the paper, brute force and networkx."""

import json
import pickle
from dataclasses import replace
from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thermokin as tk
from thermokin.model.expressions import number, symbol
from thermokin.model.formulas import parse_formula
from thermokin.model.network import Event, Reaction

GENE = """
trc: g -> g + R
trl: R -> R + P
d: 2 P -> P2
rd: P2 -> 2 P
b: g + P2 -> gP2
ub: gP2 -> g + P2
"""
ENZYMES = "by_a: D1 + A -> D2 + A \n by_b: D1 + B -> D2 + B \n A -> \n B ->"


def network_of(graph):
    lines = [f"S{v} ->" for v in graph] + [f"S{a} -> S{b}" for a, b in graph.edges]
    return tk.parse_reactions("\n".join(lines))


def prime_parts(graph):
    """Split at any complete separator until none is left, by trying every clique."""
    for clique in [[], *nx.enumerate_all_cliques(graph)]:
        pieces = list(nx.connected_components(graph.subgraph(set(graph) - set(clique))))
        if len(pieces) > 1:
            parts = set().union(*(prime_parts(graph.subgraph([*p, *clique])) for p in pieces))
            return {part for part in parts if not any(part < other for other in parts)}
    return {frozenset(graph)}


def check_tree(found, graph):
    assert nx.is_tree(found.tree)
    assert set(found.tree) == set(range(len(found.modules)))
    for name in graph:
        holders = [i for i, module in enumerate(found.modules) if name in module]
        assert nx.is_connected(found.tree.subgraph(holders))
    assert all(any({a, b} <= module for module in found.modules) for a, b in graph.edges)
    for i, module in enumerate(found.modules):
        others = found.modules[:i] + found.modules[i + 1 :]
        assert found.residuals[i] == module.difference(*others)


def nested(fine, coarse):
    return all(any(small <= large for large in coarse.modules) for small in fine.modules)


graphs = st.builds(
    nx.gnp_random_graph, st.integers(1, 14), st.floats(0.1, 0.6), st.integers(0, 999)
)
sides = st.lists(st.sampled_from("ABCDEFGH"), max_size=3).map(" + ".join)
reactions = st.tuples(sides, st.sampled_from([" -> ", " -> ", " <-> "]), sides)
schemes = st.lists(reactions.filter(lambda r: r[0] or r[2]).map("".join), min_size=2, max_size=7)


def test_example_2_1():
    net = tk.parse_reactions(GENE)
    graph = tk.kig(net)
    assert {name: set(graph.predecessors(name)) for name in graph} == {
        "g": {"P2", "gP2"},
        "R": {"g"},
        "P": {"R", "P2"},
        "P2": {"P", "g", "gP2"},
        "gP2": {"g", "P2"},
    }
    assert tk.closure(graph, ["P", "R"]) == {"P", "R", "g", "P2"}
    for as_written in (False, True):
        found = tk.modularize(net, as_written=as_written)
        assert found.modules == [{"P", "R", "g", "P2"}, {"gP2", "g", "P2"}]
        assert (found.valid, found.added_edges, found.histories) == (True, {}, ["own", "own"])
        assert [breach.reactions for breach in found.irregular] == [("trc",), ("trl",)]


def test_theorem_4_7():
    net = tk.parse_reactions("f: A -> D \n r: D -> A \n irr: D -> B")
    answer = tk.independent(net, "A", "B", given="D")
    assert (answer.holds, answer.history, answer.ambiguous) == (True, "refined", (("r", "irr"),))
    assert tk.independent(net, "A", "B").path == ("A", "D", "B")
    assert "refined" in repr(answer)


def test_two_enzymes_of_one_step_are_dependent():
    net = tk.parse_reactions(ENZYMES)
    assert not tk.undirected_kig(net).has_edge("A", "B")
    for as_written in (False, True):
        answer = tk.independent(net, "A", "B", ["D1", "D2"], as_written)
        assert not answer
        assert [(b.condition, b.reactions) for b in answer.breaches] == [
            ("Definition 2.1", ("by_a", "by_b"))
        ]
    assert list(tk.modularize(net).added_edges) == [("A", "B")]
    assert tk.modularize(net).modules == [{"A", "B", "D1", "D2"}]
    written = tk.modularize(net, as_written=True)
    assert (len(written), written.valid, written.added_edges) == (2, False, {})
    assert "by_a, by_b" in written.statement


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("-> A + B \n D ->", "Definition 4.3(iii)"),
        ("$X -> A + B \n D ->", "Definition 4.3(iii)"),
        ("D -> D + A + B \n D ->", "Definition 4.3(iv)"),
        ("D + A + B -> A + B \n A -> \n B ->", "Definition 4.3(iv)"),
        ("D -> 2 D + A + B", "Condition 4.3(i)"),
        ("D -> A + B \n D -> 2 A + B", "Condition 4.3(ii)"),
    ],
)
def test_each_condition_is_named_and_mended(text, condition):
    net = tk.parse_reactions(text)
    answer = tk.independent(net, "A", "B", "D")
    assert (answer.holds, [b.condition for b in answer.breaches]) == (False, [condition])
    found = tk.modularize(net)
    assert found.valid
    assert found.added_edges["A", "B"].condition == condition


def test_products_that_the_separator_identifies_stay_apart():
    net = tk.parse_reactions("D -> A + B \n D -> C + E")
    assert tk.independent(net, "A", "B", "D")
    assert not tk.independent(net, ["A", "C"], ["B", "E"], "D")
    assert not tk.modularize(tk.parse_reactions("D -> A + B \n D -> C")).added_edges


def test_every_route_from_a_species_to_a_rate_counts():
    net = tk.parse_reactions("A -> ; 1 \n B -> ; rate = k * B \n k = 1")
    assert tk.independent(net, "A", "B")
    dose = Event("dose", parse_formula("A < 3"), (("k", number(2)),))
    coupled = [
        tk.parse_reactions("A -> ; 1 \n B -> ; rate = k * B \n k := 2 * h \n h := A"),
        tk.parse_reactions("A -> ; 1 \n B + $C -> ; 1 \n C := A"),
        replace(net, rate_rules={"k": symbol("A")}),
        replace(net, events=(dose,)),
        replace(net, events=(replace(dose, assignments=(("B", number(9)),)),)),
    ]
    for model in coupled:
        assert list(tk.kig(model).edges) == [("A", "B")]
        assert tk.modularize(model).modules == [{"A", "B"}]
        assert "without the model's" in repr(tk.independent(model, "A", "B", as_written=True))
    with pytest.raises(tk.ThermokinError, match="delay"):
        tk.kig(replace(net, unsupported=("delay()",)))


def test_clamped_species_carry_no_dependence():
    net = tk.parse_reactions("A + $ATP -> B \n C + ATP -> D")
    assert tk.independent(net, "A", "C")
    assert tk.independent(net, "ATP", "C")
    assert tk.modularize(net).separators == {(0, 1): set()}
    assert not tk.independent(net, "A", "C", as_written=True)


@settings(max_examples=150)
@given(graphs)
def test_decomposition_of_random_graphs(graph):
    net = network_of(graph)
    graph = tk.undirected_kig(net)
    prime, fine = tk.modularize(net), tk.modularize(net, "clique")
    assert sorted(map(sorted, prime.modules)) == sorted(map(sorted, prime_parts(graph)))
    chordal = nx.compose_all([nx.complete_graph(module) for module in fine.modules])
    assert nx.is_chordal(chordal)
    assert sorted(map(sorted, nx.find_cliques(chordal))) == sorted(map(sorted, fine.modules))
    for edge in [edge for edge in chordal.edges if not graph.has_edge(*edge)]:
        assert not nx.is_chordal(nx.restricted_view(chordal, [], [edge]))
    check_tree(prime, graph)
    check_tree(fine, graph)
    assert nested(fine, prime)


@settings(max_examples=60)
@given(graphs, st.data())
def test_operations_keep_a_valid_junction_tree(graph, data):
    net = network_of(graph)
    graph, fine = tk.undirected_kig(net), tk.modularize(net, "clique")
    module = st.integers(0, len(fine) - 1)
    species = st.sampled_from(net.species)
    chosen = data.draw(st.lists(module, min_size=2, max_size=4))
    count = data.draw(module) + 1
    size = data.draw(st.integers(1, 6))
    hub = data.draw(species)
    merged = fine.merge(*chosen)
    copied = fine.copy_species(hub, to=chosen[0])
    own = fine.coarsen(count).copy_species()
    conditioned = tk.modularize(net, given=hub)
    rebuilt = tk.modularize(net, modules=merged.modules)
    for result in [merged, copied, own, conditioned, rebuilt, *fine.levels()]:
        check_tree(result, graph)
        assert result.valid
    assert any(all(fine.modules[i] <= large for i in chosen) for large in merged.modules)
    assert hub in copied.modules[chosen[0]]
    assert set(own.histories) == {"own"}
    assert len(fine.coarsen(count)) == count
    assert min(map(len, fine.coarsen(min_size=size).modules)) >= min(size, len(graph))
    assert all(nested(a, b) for a, b in combinations(fine.levels(range(1, len(fine) + 1)), 2))
    without = graph.subgraph(set(graph) - {hub})
    assert {module - {hub} for module in conditioned.modules} == prime_parts(without)
    source, target = data.draw(species), data.draw(species)
    for separator in fine.route(source, target):
        assert not nx.has_path(graph.subgraph(set(graph) - separator), source, target)


@settings(max_examples=200)
@given(schemes, st.sampled_from(["prime", "clique"]))
def test_default_modules_let_the_likelihood_factorise(lines, level):
    """Each net change must be recognisable, and its rate computable, on one side of each cut."""
    net = tk.parse_reactions("\n".join([*lines, "A ->"]))
    found = tk.modularize(net, level)
    assert found.valid
    species, inputs = set().union(*found.modules), {}
    for reaction in net.reactions:
        ways = [(1, reaction.reactants), (-1, reaction.products)][: 1 + reaction.reversible]
        for sign, side in ways:
            change = frozenset((name, sign * n.value) for name, n in reaction.changes.items())
            inputs.setdefault(change, set()).update(species & dict(side).keys())
    for module, residual in zip(found.modules, found.residuals, strict=True):
        seen = []
        for change, reads in inputs.items():
            touched = reads | dict(change).keys()
            if change and touched & residual and touched - module:
                assert reads <= module - residual
                seen.append(frozenset(c for c in change if c[0] in module - residual))
        assert all(seen)
        assert len(set(seen)) == len(seen)
        if residual and species - module:
            assert tk.independent(net, residual, species - module, module - residual)


@pytest.fixture(scope="module")
def red_cell(shared):
    return tk.read_model(shared / "data/biomodels/BIOMD0000000070.xml")


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "inputs/red-cell/expected.json").read_text())


def rewritten(net, reading):
    """Spell out each reverse direction, and perhaps each modifier as a catalyst."""
    if reading == "written":
        return net
    steps = []
    for r in net.reactions:
        extra = tuple((name, number(1)) for name in r.modifiers if reading == "split_modifiers")
        steps.append(Reaction(r.name, r.reactants + extra, r.products + extra, None))
        steps.append(Reaction(f"{r.name}_rev", r.products + extra, r.reactants + extra, None))
    return replace(net, reactions=tuple(steps))


@pytest.mark.parametrize("reading", ["written", "split", "split_modifiers"])
def test_red_cell_readings(red_cell, expected, reading):
    net, known = rewritten(red_cell, reading), expected["readings"][reading]
    graph = tk.kig(net, as_written=True)
    found = tk.modularize(net, as_written=True)
    assert (len(graph), len(graph.edges)) == (45, known["directed_edges"])
    assert len(tk.undirected_kig(net, as_written=True).edges) == known["undirected_edges"]
    assert sorted(map(sorted, found.modules)) == sorted(known["mpd"])
    for name, parents in known.get("parents", {}).items():
        assert tk.parents(graph, name) == set(parents)
    failing = {name for breach in found.irregular for name in breach.reactions}
    assert failing == set(known["violations"].get("iv", []))


def test_red_cell_by_default(red_cell):
    found, graph = tk.modularize(red_cell), tk.undirected_kig(red_cell)
    graph.add_edges_from(found.added_edges)
    assert (len(graph), found.valid) == (40, True)
    assert set(found.modules) == prime_parts(graph)


def test_the_papers_three_modules(red_cell, expected):
    residuals, separators = (expected["three_modules"][key] for key in ("residuals", "separators"))
    modules = [
        set(names).union(*(shared for edge, shared in separators.items() if module in edge))
        for module, names in residuals.items()
    ]
    found = tk.modularize(red_cell, as_written=True, modules=modules)
    assert (found.valid, found.histories) == (True, ["own"] * 3)
    assert found.residuals == [set(names) for names in residuals.values()]
    assert found.route("GSH", "PEP") == [set(names) for names in separators.values()]
    assert frozenset.intersection(*found.modules) == {"NADH", "Pyr"}
    assert not tk.modularize(red_cell, modules=modules).valid

    # The paper reaches this tree by copying five species into the separators.
    copies = {"Fru6P": 0, "Pyrex": 0, "Fru16P2": 2, "Phi": 1, "ADPf": 1}
    plain = [{s for s in module if copies.get(s) != i} for i, module in enumerate(modules)]
    built = tk.modularize(red_cell, as_written=True, modules=plain)
    assert (built.valid, built.histories) == (True, ["refined"] * 3)
    assert built.copy_species().histories == ["own"] * 3
    for name, module in copies.items():
        built = built.copy_species(name, to=module)
    assert built.modules == found.modules


@pytest.mark.parametrize(("file", "size"), [("BIOMD0000001095.xml.gz", 826), ("egfr_net.net", 356)])
def test_large_networks(shared, file, size):
    net = tk.read_model(shared / "data/networks" / file)
    assert len(tk.kig(net, as_written=True)) == size
    found = tk.modularize(net)
    graph = tk.undirected_kig(net)
    graph.add_edges_from(found.added_edges)
    check_tree(found, graph)
    assert found.valid
    assert all(graph.has_edge(*p) for s in found.separators.values() for p in combinations(s, 2))


def test_results_pickle_and_keep_names_as_text():
    found = tk.modularize(tk.parse_reactions('"<b>" -> D \n D -> B'))
    assert "<b>" not in found._repr_html_()
    assert pickle.loads(pickle.dumps(found)).table().equals(found.table())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: tk.modularize(net, "cliques"), "Did you mean 'clique'"),
        (lambda net: tk.modularize(net, given="gp2"), "Did you mean 'gP2'"),
        (lambda net: tk.modularize(net, modules=[["g", "R"]]), "no module holds P"),
        (lambda net: tk.modularize(net, modules=["gR", ["R", "P"], ["P", "g"]]), "not a species"),
        (lambda net: tk.modularize(net).merge(0, 2), "no module 2"),
        (lambda net: tk.modularize(net).merge("g", "R"), "g is in modules 0, 1"),
        (lambda net: tk.modularize(net).coarsen(0), "count must be"),
        (lambda net: tk.modularize(net).copy_species("R"), "both"),
        (lambda net: tk.independent(net, "g", "R", "g"), "two of the three"),
        (lambda net: tk.parents(net, "g"), "graph that kig returns"),
        (lambda net: tk.kig(GENE), "expected a Network"),
        (
            lambda net: tk.modularize(
                net, modules=[["g", "R"], ["R", "P"], ["P", "P2", "gP2", "g"]]
            ),
            "ring",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tk.ThermokinError, match=message):
        call(tk.parse_reactions(GENE))
