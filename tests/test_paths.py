"""Paths as marked point processes, and the independence theorems seen in them."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thermokin as tk
from thermokin.simulation import paths

# Mass action as (reactants, products, constant). `split` changes both sides at once.
SCHEME = {
    "trc": ({"g": 1}, {"g": 1, "R": 1}, 0.8),
    "trl": ({"R": 1}, {"R": 1, "P": 1}, 2.0),
    "decay": ({"R": 1}, {}, 0.5),
    "d": ({"P": 2}, {"P2": 1}, 0.1),
    "rd": ({"P2": 1}, {"P": 2}, 0.6),
    "b": ({"g": 1, "P2": 1}, {"gP2": 1}, 0.3),
    "ub": ({"gP2": 1}, {"g": 1, "P2": 1}, 1.1),
    "export": ({"P2": 1}, {"Out": 1}, 0.2),
    "split": ({"P2": 1}, {"P": 1, "Out": 1}, 0.15),
    "loss": ({"P2": 1}, {}, 0.1),
}


def spelled(side):
    return " + ".join(f"{n} {name}" for name, n in side.items())


NET = tk.parse_reactions(
    "\n".join(f"{m}: {spelled(a)} -> {spelled(b)} ; {k}" for m, (a, b, k) in SCHEME.items())
    + "\ng = 3"
)


def terms_seen_from(own, separator, label, until):
    """Compute the terms of (4.4) from one side's subprocess and the refined history, alone."""
    joint = own.drop(columns="reactions").join(separator.drop(columns="reactions"), how="outer")
    moved = joint.pop("moved").astype(object).fillna(label)
    joint = joint.fillna(0).astype(int)
    before = pd.DataFrame(np.vstack([0 * joint[:1], joint.cumsum()]), columns=joint.columns)
    before["g"] += 3
    waits, terms = np.diff(joint.index, prepend=0, append=until), {}
    for name, (left, right, k) in SCHEME.items():
        change = {s: right.get(s, 0) - left.get(s, 0) for s in {*left, *right}}
        touched = {s for s, n in change.items() if n} - set(separator)
        sides = {(False, False): "neither", (True, False): label, (True, True): "both"}
        kind = sides.get((bool(touched & set(own)), bool(touched - set(own))))
        if kind:
            rate = k * np.prod([[math.perm(x, n) for x in before[s]] for s, n in left.items()], 0)
            fired = (joint == [change.get(s, 0) for s in joint]).all(axis=1) & (moved == kind)
            terms[name] = until - rate @ waits + np.log(rate[:-1][fired]).sum()
    return terms


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_factorises_as_theorem_4_5_says(seed, monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK", 1000)
    a, b, d = ["P", "R"], ["gP2", "Out"], ["g", "P2"]
    assert tk.independent(NET, a, b, d).history == "refined"
    (path,) = tk.sample_paths(NET, until=40, seed=seed)
    refined = path.refined_history(d, a)
    assert set(refined["moved"]) == {"a", "b", "both", "neither"}
    from_a = terms_seen_from(path.subprocess(a), refined, "a", 40)
    from_b = terms_seen_from(path.subprocess(b), refined, "b", 40)
    assert from_a | from_b == pytest.approx(dict(path.likelihood_terms()))
    assert sum((from_b | from_a).values()) == pytest.approx(path.log_likelihood())


def test_likelihood_ratios_reweight_paths_to_other_constants():
    net = tk.parse_reactions("-> X ; k \n X -> ; 1 \n k = 3")
    sample = tk.sample_paths(net, until=1, runs=600, seed=1)
    weights = np.exp([path.log_likelihood({"k": 4}) - path.log_likelihood() for path in sample])
    final = [path.counts([1])["X"].item() for path in sample]
    assert weights.mean() == pytest.approx(1, abs=0.08)
    assert np.average(final, weights=weights) == pytest.approx(4 * (1 - math.exp(-1)), abs=0.25)


def test_a_long_path_is_whole_and_its_rescaled_waits_are_exponential():
    net = tk.parse_reactions("v: A <-> B ; 1, 3 \n A = 100")
    (path,) = tk.sample_paths(net, until=1500, seed=2)
    counts = path.counts()
    total = (counts["A"] + 3 * counts["B"]).to_numpy()
    assert len(path.jumps) > 200_000
    assert stats.kstest(np.diff(counts.index) * total[:-1], "expon").pvalue > 1e-3
    assert (
        path.counting([1500]).iloc[0].to_dict() == path.jumps["reaction"].value_counts().to_dict()
    )
    same = tk.gillespie(net, [1500], seed=2, method="tree")
    assert counts.iloc[-1].tolist() == same.values.ravel().tolist()


def test_theorem_4_7_in_simulated_paths():
    """Given the plain path of D, a fall that fed B did not feed A."""
    net = tk.parse_reactions("f: A -> D ; 0 \n r: D -> A ; 1 \n irr: D -> B ; 1 \n D = 1")
    for path in tk.sample_paths(net, until=50, runs=20, seed=1):
        assert path.subprocess("D")["reactions"].tolist() == ["r | irr"]
        side = "a" if len(path.subprocess("A")) else "b"
        assert len(path.subprocess("A")) + len(path.subprocess("B")) == 1
        assert path.refined_history("D", "A")["moved"].tolist() == [side]


def test_two_enzymes_are_dependent_given_their_product():
    net = tk.parse_reactions(
        "D1 + A -> D2 + A ; 1 \n D1 + B -> D2 + B ; 1\nA -> ; 0\nB -> ; 0\nD1 = 1"
    )
    one_jump = pd.DataFrame({"time": [0.5], "reaction": ["r1"]})

    def likelihood_of_d(a, b):
        model = net.with_values({"A": a, "B": b})
        either = (one_jump.assign(reaction=name) for name in ("r1", "r2"))
        return sum(math.exp(tk.Path(model, jumps, 1).log_likelihood()) for jumps in either)

    odds = likelihood_of_d(1, 1) * likelihood_of_d(3, 3) / likelihood_of_d(1, 3) ** 2
    assert odds == pytest.approx(2 * 6 / 4**2)  # it would be 1 if they were independent


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tk.sample_paths(NET, until=-1), "until must be"),
        (
            lambda: tk.sample_paths(tk.parse_reactions("-> A ; rate = time > 1"), 2),
            "switch with time",
        ),
        (lambda: tk.sample_paths(NET, 1)[0].subprocess("p2"), "Did you mean 'P2'"),
        (lambda: tk.sample_paths(NET, 1)[0].counts([2]), "times up to 1"),
        (
            lambda: tk.Path(NET, pd.DataFrame({"time": [1], "reaction": ["trx"]}), 2),
            "not a reaction",
        ),
        (lambda: tk.Path(NET, pd.DataFrame({"time": [3], "reaction": ["trc"]}), 2), "in order"),
        (lambda: tk.Path(NET, [], 2), "columns time and reaction"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tk.ThermokinError, match=message):
        call()
