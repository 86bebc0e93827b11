"""The vector forms of ln, exp and pow, against NumPy."""

from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import thermokin as tk
from thermokin.engine import codegen
from thermokin.engine.program import Program
from thermokin.engine.runtime import _evaluate
from thermokin.model.expressions import OPERATIONS, apply, symbol

EPSILON = np.finfo(float).eps
ODD = [0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-320, 1e-305, 1e308, 709.7, 710, -745, -800, np.inf]


def quick(op, *columns, how="assembled"):
    program, args = Program(), [symbol(name) for name in "ab"[: len(columns)]]
    inputs = program.rows(len(args), visible=True)
    rows = program.compute([apply(op, *args)], dict(zip(args, inputs, strict=True)), quick=True)
    program.visible.update(rows)
    with patch.object(codegen, "CAN_ASSEMBLE", codegen.CAN_ASSEMBLE and how == "assembled"):
        machine = codegen.Machine(program, [[program.block()]])
    if how == "compiled":
        machine.compile()
    table = np.column_stack(columns).astype(float)
    where = machine.calls, machine.template, machine.lanes, inputs.start
    return _evaluate(*where, table, np.array(rows))[:, 0]


def test_accuracy():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-700, 700, 50_000), rng.normal(size=50_000) ** 5 / 100])
    x = x[abs(x) < 700]
    np.testing.assert_allclose(quick("exp", x), np.exp(x), rtol=4 * EPSILON)
    np.testing.assert_allclose(quick("ln", np.exp(x)), np.log(np.exp(x)), rtol=8 * EPSILON)
    a, b = np.exp(x / 10), rng.uniform(-9, 9, len(x))
    assert (abs(quick("pow", a, b) / a**b - 1) < 8 * EPSILON * (1 + abs(b * np.log(a)))).all()


@pytest.mark.parametrize("how", ["assembled", "interpreted", "compiled"])
@pytest.mark.parametrize("op", ["ln", "exp", "pow"])
def test_zeros_infinities_and_negative_bases(op, how):
    columns = np.array(list(product([*ODD, np.nan], repeat=1 + (op == "pow")))).T
    with np.errstate(all="ignore"):
        expected = OPERATIONS[op](*columns)
    np.testing.assert_allclose(quick(op, *columns, how=how), expected, rtol=1e-12, atol=1e-323)


@pytest.mark.parametrize("n", [0.5, 1, 2.7, 4])
def test_a_hill_law_from_zero(n):
    net = tk.parse_reactions(f"-> A ; 1\n-> B ; rate = A^n / (1 + A^n)\nn = {n}")
    exact = solve_ivp(lambda t, _: [t**n / (1 + t**n)], (0, 3), [0], rtol=1e-12, atol=1e-14)
    assert tk.simulate(net, 3).sel(species="B").item() == pytest.approx(exact.y[0, -1], rel=1e-5)


def test_a_threshold_sees_exact_powers():
    text = "X -> ; k\n-> B ; rate = floor(base^X)\nX = 3\nk = 0\nbase = 2"
    bases = np.arange(2.0, 30)
    report = ["B", "floor(base^X)", "base^(k + 3)"]
    result = tk.simulate(tk.parse_reactions(text), 1, draws={"base": bases}, report=report)
    np.testing.assert_allclose(result[:, 0, 0], bases**3, rtol=1e-9)
    np.testing.assert_array_equal(result[:, 0, 1:].T, [bases**3] * 2)


def test_constant_parts_of_outputs_follow_events_and_draws():
    net = tk.parse_reactions("A -> ; 1\nA = 1\nc = 1")
    periods = {"change": [tk.Period(0, {}), tk.Period(1, {"c": 5})]}
    c = np.linspace(0, 1, 19)
    result = tk.simulate(net, [0, 0.5, 2], periods, {"c": c}, ["exp(c)", "exp(c) * A"])
    factors = np.exp([[value, value, 5] for value in c])
    np.testing.assert_allclose(result[:, 0, :, 0], factors, rtol=1e-15)
    np.testing.assert_allclose(result[:, 0, :, 1], factors * np.exp([0, -0.5, -2]), rtol=1e-5)
