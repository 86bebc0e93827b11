"""The solver, against closed forms and SciPy."""

import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from math import comb
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import random_network, reference
from scipy.integrate import solve_ivp

import thermokin as tk
from thermokin.engine import codegen, solver, sparse
from thermokin.engine.jit import jit
from thermokin.engine.program import OPCODES, Program
from thermokin.engine.rosenbrock import ATOL, NOW, SIZE, SLOTS, Stepper
from thermokin.engine.runtime import Function, new_memory, run_kernel
from thermokin.engine.solver import Accuracy, solver_for
from thermokin.model.algebra import gradient
from thermokin.model.experiments import experiment
from thermokin.model.expressions import OPERATIONS, apply, evaluate, symbol
from thermokin.simulation.equations import equations
from thermokin.simulation.simulator import Simulator

ROBERTSON = "A -> B ; 0.04\n2 B -> B + C ; 3e7\nB + C -> A + C ; 1e4\nA = 1"


def curve(text, times, name="A", **options):
    return tk.simulate(tk.parse_reactions(text), times, **options).sel(species=name).values


def test_order_of_convergence_is_five():
    net = tk.parse_reactions("A + B -> C ; rate = (1 + sin(time)) * A * B\nC -> A ; rate = C^2")
    machine = Stepper(equations(net).system(), 4).machine
    step = jit(lambda calls, memory: run_kernel(calls, 1, memory))

    def derivative(t, x):
        bind, release = (1 + np.sin(t)) * x[0] * x[1], x[2] ** 2
        return [release - bind, -bind, bind - release]

    exact = solve_ivp(derivative, (0, 2), [1, 2, 0.5], "DOP853", rtol=1e-13, atol=1e-15).y[:, -1]
    errors = []
    for steps in (20, 40, 80):
        memory = new_memory(machine.template, 4)
        memory[SLOTS : SLOTS + 3], memory[SIZE], memory[ATOL] = [[1], [2], [0.5]], 2 / steps, 1
        for i in range(steps):
            memory[NOW] = 2 * i / steps
            step(machine.calls, memory)
        errors.append(abs(memory[SLOTS : SLOTS + 3, 0] - exact).max())
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(5, abs=0.35)


def test_robertson_over_eleven_decades():
    def derivative(_, x):
        a, b, c = 0.04 * x[0], 3e7 * x[1] ** 2, 1e4 * x[1] * x[2]
        return [c - a, a - b - c, b]

    times = np.geomspace(1e-3, 1e8, 45)
    exact = solve_ivp(derivative, (0, 1e8), [1, 0, 0], "Radau", times, rtol=1e-11, atol=1e-20).y.T
    result = tk.simulate(tk.parse_reactions(ROBERTSON), times, rtol=1e-7)
    np.testing.assert_allclose(result, exact, rtol=2e-6, atol=1e-13)


@pytest.mark.parametrize("seed", range(25))
def test_random_stiff_networks_agree_with_scipy(seed):
    text, arrays = random_network(seed)
    times = np.geomspace(1e-5, 100, 30)
    result = tk.simulate(tk.parse_reactions(text), times)
    np.testing.assert_allclose(result, reference(arrays, times), rtol=5e-6, atol=1e-12)


@pytest.mark.parametrize("op", sorted(OPERATIONS))
def test_each_operation_and_its_slope(op):
    names = "xyz"[
        : 3
        if op == "if"
        else 1 + (op in ["add", "sub", "mul", "div", "pow", "min", "max", "lt", "le", "eq"])
    ]
    args = [symbol(name) for name in names]
    points = np.random.default_rng(0).uniform(0.1, 0.9, (9, len(args))) + (op == "acosh")
    expr = apply(op, *args)

    def value(x):
        return evaluate(expr, dict(zip(names, x.T, strict=True)))

    slopes = gradient(expr, args)
    results = Function(args, [expr, *(slopes.get(arg, 0 * arg) for arg in args)])(points)
    np.testing.assert_allclose(results[:, 0], value(points), rtol=1e-14)
    for i, shift in enumerate(1e-6 * np.eye(len(args)), 1):
        slope = (value(points + shift) - value(points - shift)) / 2e-6
        np.testing.assert_allclose(results[:, i], slope, rtol=1e-6, atol=1e-8)


@given(st.integers(0, 5), st.integers(1, 20))
def test_a_result_does_not_depend_on_its_batch(seed, count):
    net = tk.parse_reactions(random_network(seed)[0])
    spread = np.exp(np.random.default_rng(count).normal(size=(count, len(net.parameters))))
    draws = pd.DataFrame(spread * list(net.parameters.values()), columns=list(net.parameters))
    times = np.linspace(0, 3, 40)
    together = tk.simulate(net, times, draws=draws)
    np.testing.assert_array_equal(together[-1:], tk.simulate(net, times, draws=draws[-1:]))


@pytest.mark.parametrize(("species", "reactions"), [(7, 12), (40, 90)])
def test_compiled_and_interpreted_code_agree_exactly(species, reactions):
    solver_for.cache_clear()
    net = tk.parse_reactions(random_network(1, species, reactions, 3)[0])
    machine = solver_for(equations(net).system()).machine
    times = np.linspace(0, 5, 200)
    interpreted = tk.simulate(net, times)
    assert not machine.is_compiled
    machine.compile()
    np.testing.assert_array_equal(tk.simulate(net, times), interpreted)


def test_threads_and_processes_change_nothing():
    net = tk.parse_reactions(ROBERTSON)
    draws = pd.DataFrame({"kf_r1": np.linspace(0.01, 1, 2000)})
    alone = tk.simulate(net, [1, 1e3], draws=draws, workers=1)
    np.testing.assert_array_equal(tk.simulate(net, [1, 1e3], draws=draws, workers=3), alone)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(tk.simulate(net, [1, 1e3], draws=draws, executor=pool), alone)
    assert pickle.loads(pickle.dumps(net)) == net


def test_followers_give_derivatives_at_a_loose_tolerance():
    net = tk.parse_reactions("2 A -> B ; k\nA = 1")
    times = np.array([0.5, 1, 20])
    run = Simulator(net, [experiment(net, {})], [times], [symbol("A")], ["k"])
    base, moved = run(np.array([[1], [1 + 1e-7]]), Accuracy(1e-3), followers=1).results[:, 0, :, 0]
    np.testing.assert_allclose((moved - base) / 1e-7, -2 * times / (1 + 2 * times) ** 2, rtol=1e-4)


def test_new_values_reuse_the_solver():
    net = tk.parse_reactions(ROBERTSON)
    tk.simulate(net, [1])
    built = solver_for.cache_info().misses
    tk.simulate(net.with_values({"A": 3, "kf_r1": 1}), [2, 3], {"other": {"B": 1}})
    assert solver_for.cache_info().misses == built


@pytest.mark.parametrize("amount", [1e-15, 1, 1e15])
def test_tolerances_follow_the_scale(amount):
    assert curve(f"A -> B ; 1\nA = {amount}", [5]) / amount == pytest.approx(np.exp(-5), rel=1e-6)


def test_decay_stays_positive():
    assert (curve("A -> ; 1\nA = 1", np.linspace(0, 100, 1001)) >= 0).all()


def test_a_chain_that_starts_from_nothing():
    from scipy.special import gammainc

    text = "-> X0 ; 1e-9\n" + "\n".join(f"X{i} -> X{i + 1} ; 1" for i in range(9))
    times = np.array([1, 5, 20])
    np.testing.assert_allclose(curve(text, times, "X8"), 1e-9 * gammainc(9, times), rtol=1e-6)


def test_clamped_species():
    result = tk.simulate(tk.parse_reactions("$X -> Y ; 2\nY -> ; 1\nX = 3"), [1])
    np.testing.assert_allclose(result[0], [3, 6 * (1 - np.exp(-1))], rtol=1e-6)


@pytest.mark.parametrize(
    ("law", "area"),
    [
        ("piecewise(1, time > 10 && time < 10.001, 0)", 0.001),
        ("piecewise(1, time - 7 * floor(time / 7) < 0.01, 0)", 0.15),
        ("piecewise(1, sin(time) > 0.999, 0)", 16 * 2 * np.arccos(0.999)),
        ("max(0, 0.01 - abs(time - 50))", 1e-4),
        ("exp(-(time - 60)^2)", np.sqrt(np.pi)),
    ],
)
def test_no_pulse_is_stepped_over(law, area):
    assert curve(f"-> A ; rate = {law}", [100]) == pytest.approx(area, rel=1e-5)


def test_roots_of_zero_do_not_stop_the_solver():
    text = "-> A ; 1\nA -> B ; rate = A^2.5 / (1 + A^2.5) + sqrt(A)"
    exact = solve_ivp(
        lambda _, a: 1 - a**2.5 / (1 + a**2.5) - a**0.5, (0, 3), [0], rtol=1e-11, atol=1e-14
    )
    assert curve(text, [3]) == pytest.approx(exact.y[0, -1], rel=1e-6)


def test_steady_state_waits_for_a_slow_process():
    result = tk.simulate(
        tk.parse_reactions("A <-> B ; 1e4, 1e4\nB <-> C ; 1e-6, 2e-6\nA = 5"), np.inf
    )
    np.testing.assert_allclose(result[0], [2, 2, 1], rtol=1e-8)


def test_steady_state_waits_for_a_late_dose():
    text = "A <-> B ; 1e5, 1e5\n-> A ; rate = piecewise(10, time > 3600 && time < 3601, 0)\nA = 1"
    np.testing.assert_allclose(tk.steady_state(tk.parse_reactions(text)), [5.5, 5.5])


@pytest.mark.parametrize(
    ("test", "end", "expected"),
    [
        *((f"time / 24 > {days}", 24 * days + 5, 5) for days in range(1, 8)),
        ("time / 24 - floor(time / 24) < 1 / 24", 239, 10),
        ("time - 1.3 * floor(time / 1.3) < 0.1", 12.9, 1),
        ("time / 24 == 1", 48, 0),
        ("floor(time / 24) == 1", 100, 24),
    ],
)
def test_a_switch_does_not_depend_on_rounding(test, end, expected):
    assert curve(f"-> A ; rate = piecewise(1, {test}, 0)", [end]) == pytest.approx(expected)


@pytest.mark.parametrize("times", [[100], np.linspace(0, 1000, 41), [np.inf]], ids=range(3))
@pytest.mark.parametrize(
    "spread",
    [
        "I -> S ; 0.1\nS + I -> 2 I ; 1",
        "I -> S ; 0.1\nE -> I ; 2\nS + I -> E + I ; 24\nS <-> V ; 5e3, 3e4",
        "I -> I + W ; 2\nW -> ; 1\nS + W -> I + W ; 3\nR -> S ; rate = R * (time > 0.8)",
    ],
    ids=range(3),
)
def test_an_absent_species_does_not_grow_from_rounding(spread, times):
    net = tk.parse_reactions(f"{spread}\nS <-> R ; 2, 5\nS = 10")
    assert not tk.simulate(net, times, report="I").any()


def test_what_is_made_downstream_of_nothing_still_arrives():
    # D follows from the conservation law, and starts absent with no flow.
    times = np.array([1e-2, 1, 5])
    net = tk.parse_reactions("D -> C ; 0\nC -> D ; 1\nB -> C ; 1\nA -> B ; 1\nA = 1")
    exact = 1 - np.exp(-times) * (1 + times + times**2 / 2)
    np.testing.assert_allclose(tk.simulate(net, times, report="D")[:, 0], exact, 1e-6, 1e-9)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("clock", ["time", "clock"])
@pytest.mark.parametrize(
    ("rate", "area"),
    [
        ("exp(-(({t} - 503) / 0.1)^2)", 0.1 * np.sqrt(np.pi)),
        ("2^(-(({t} - 503) / 0.1)^2)", 0.1 * np.sqrt(np.pi / np.log(2))),
        ("1 / (1 + exp(100 * (53 - {t}))) - 1 / (1 + exp(100 * (54 - {t})))", 1),
        ("tanh(100 * ({t} - 53)) - tanh(100 * ({t} - 54))", 2),
        ("1 / (1 + (({t} - 503) / 0.1)^8)", 0.025 * np.pi / np.sin(np.pi / 8)),
        ("{t}^4 * exp(-100 * {t}) * 1e10", 24),
        (f"sin({np.pi} * {{t}} / 10)^100", 1000 * comb(100, 50) / 2**100),
        ("max(0, 1 - (({t} - 503) / 0.1)^2)^2", 1.6 / 15),
        ("max(0, 1 - abs({t} - 503) / 0.1)^2", 0.2 / 3),
        ("max(0, {t} - 503) * max(0, 504 - {t})", 1 / 6),
        ("sqrt(max(0, 1 - ({t} - 5)^2))", np.pi / 2),
        ("acos(min(1, {t}))", 1),
        ("piecewise(sqrt(5 - {t}), {t} <= 5, 0)", 2 / 3 * 5**1.5),
        ("piecewise((5 - {t})^1.5, {t} <= 5, 0)", 2 / 5 * 5**2.5),
        ("ln({t}) < 1", np.e),
        ("sqrt({t}) < 2", 4),
        ("exp(-100 * ({t} - 503)^2) > 0.5", 0.2 * np.sqrt(np.log(2))),
        ("({t} - 50) * ({t} - 50.01) * ({t} - 60) * ({t} - 60.01) < 0", 0.02),
        ("{t} / 24 - floor({t} / 24) > 0.999", 41 * 0.024),
        ("sin({t}) > 0.9999", 318 * np.arccos(0.9999)),
    ],
)
def test_a_pulse_delivers_its_area(rate, area, clock, start):
    text = f"-> A ; rate = {rate.format(t=clock)}\nA = {start}"
    text += "\n-> clock ; 1" * (clock == "clock")
    assert curve(text, [1000]) - start == pytest.approx(area, 1e-3)


def test_a_held_branch_does_not_hide_a_rate_with_no_value():
    with pytest.raises(tk.ThermokinError, match="at time 5"):
        curve("-> A ; rate = piecewise(sqrt(5 - time), time < 6, 0)", [10])


def test_an_idle_wave_does_not_prevent_a_steady_state():
    text = "-> A ; rate = 1 + light * max(0, sin(time) * light)^4\nA -> ; 1\nlight = 0"
    assert curve(text, [np.inf]) == pytest.approx(1)


def test_followers_keep_their_leaders_steps_after_a_switch():
    dose = "-> A ; rate = piecewise(1, time > 2 && time < 4, 0)"
    net = tk.parse_reactions(f"{dose}\nA -> B ; k\nB -> ; 3\nk = 1\nA = 0.1")
    times = np.array([1, 5, 8.0])
    run = Simulator(net, [experiment(net, {})], [times], [symbol("B")], ["k"])
    leader, follower = run(np.array([[1], [1 + 1e-7]]), Accuracy(1e-5), followers=1).results
    k, since = 1 + 1e-20j, np.maximum(times[:, None] - [2, 4], 0)
    dosed = (k * np.exp(-3 * since) - 3 * np.exp(-k * since)) @ [1, -1] / 3
    exact = ((dosed + 0.1 * k * (np.exp(-k * times) - np.exp(-3 * times))) / (3 - k)).imag / 1e-20
    np.testing.assert_allclose((follower - leader).ravel() / 1e-7, exact, 1e-3)


def test_a_late_ramp_fills_an_empty_system():
    assert curve("-> A ; rate = max(0, time - 5)\nE <-> F ; 1, 1", [7]) == pytest.approx(2)


def test_very_long_times_keep_conservation():
    net = tk.parse_reactions("A + B <-> C ; 1e6, 1e3\nA = 1\nB = 2")
    a, b, c = tk.simulate(net, [1e25]).values[0]
    assert (a + c, b + c, 1e3 * a * b / c) == pytest.approx((1, 2, 1), rel=1e-9)


@pytest.mark.parametrize(
    ("text", "time", "message"),
    [
        ("2 A -> 3 A ; 1\nA = 1", 2, "blows up.* at time 1"),
        ("A + B -> 2 A + 2 B ; 1\nA = 1\nB = 1", 2, "blows up.* at time 1"),
        ("-> A ; 1", np.inf, "no steady state"),
        ("-> A ; rate = ln(-1 - A)", 1, "not a number"),
        ("A -> B ; k\nA = 1", 1, "line 1: k has no value"),
        ("A -> B ; 1", -1, "from 0 up"),
    ],
)
def test_failures_say_why(text, time, message):
    with pytest.raises(tk.ThermokinError, match=message):
        curve(text, [time])


def test_one_failed_draw_spares_the_others():
    net = tk.parse_reactions("2 A -> 3 A ; k\nA = 1")
    with pytest.warns(UserWarning, match="1 draws failed"):
        result = tk.simulate(net, [1], draws=pd.DataFrame({"k": [0.5, 2]}))
    assert result.solved.values.tolist() == [True, False]
    np.testing.assert_allclose(result.values.ravel(), [2, np.nan], rtol=1e-6)


def test_times_in_any_order():
    times = [3, 0, 1, 3]
    np.testing.assert_allclose(curve("A -> ; 1\nA = 1", times), np.exp(-np.array(times)), rtol=1e-6)


def test_conditions_override_draws_which_override_formulas():
    net = tk.parse_reactions("A -> ; k\nk = 1\nA = 2 * dose\ndose = 1")
    conditions = {"plain": {}, "dosed": {"dose": 5}, "set": {"A": 7}, "tripled": {"A": "3 * A"}}
    result = tk.simulate(net, [0], conditions, pd.DataFrame({"dose": [1, 2]}))
    assert result.values[..., 0, 0].tolist() == [[2, 10, 7, 6], [4, 10, 7, 12]]


def test_preequilibration_then_washout():
    net = tk.parse_reactions("-> A ; source\nA -> ; 1\nsource = 1")
    washed = [
        tk.Period(-np.inf, {"source": 4}),
        tk.Period(0, {"source": 0}),
        tk.Period(1, {"A": 9}),
    ]
    result = tk.simulate(net, [0, 0.5, 1, 2], {"washed": washed, "plain": {}})
    np.testing.assert_allclose(result[0, :, 0], [4, 4 * np.exp(-0.5), 9, 9 / np.e], rtol=1e-6)
    np.testing.assert_allclose(result[1, :, 0], 1 - np.exp(-result.time), rtol=1e-6)


def test_report_takes_rates_and_formulas():
    net = tk.parse_reactions("decay: A -> B ; 2\nA = 1")
    result = tk.simulate(net, [1], report=["decay", "A + B", "kf_decay"])
    np.testing.assert_allclose(result[0], [2 * np.exp(-2), 1, 2], rtol=1e-6)
    with pytest.raises(tk.ThermokinError, match="Did you mean 'decay'"):
        tk.simulate(net, [1], report=["decai"])


@pytest.mark.skipif(not codegen.CAN_ASSEMBLE, reason="the assembler does not know this processor")
@pytest.mark.parametrize("lanes", [4, 8])
@given(seed=st.integers(0, 10**6))
def test_assembled_and_interpreted_code_agree_exactly(lanes, seed):
    rng, program = np.random.default_rng(seed), Program()
    rows = program.rows(rng.integers(2, 40))
    for op in rng.choice(
        [*OPCODES, *["fma", "fnma", "add", "mul", "if"] * 20], rng.choice([300, 2500])
    ):
        program.emit(op, *rng.integers(0, rows.stop, 3).tolist(), out=rng.choice(rows))
    kernels, results = [[program.block()]], []
    values = rng.choice([0, -0.0, 1, *rng.normal(size=12), np.inf], (len(rows), lanes))
    for assembling in (True, False):
        with patch.object(codegen, "CAN_ASSEMBLE", assembling):
            machine = codegen.Machine(program, kernels, lanes)
        memory = new_memory(machine.template, lanes)
        memory[rows] = values
        first_kernel(machine.calls, memory)
        results.append(memory)
    np.testing.assert_array_equal(*results)


@jit
def first_kernel(calls, memory):
    run_kernel(calls, 0, memory)


def test_a_system_that_starts_empty_finds_its_scale():
    net = tk.parse_reactions("-> A ; rate = piecewise(1e-9, time < 1, 0)\nA -> ; 1")
    run = Simulator(net, [experiment(net, {})], [np.array([10.0, 200])], [symbol("A")])
    results, outcome = run(np.zeros((1, 0)), Accuracy())
    assert results[0, 0, 0, 0] == pytest.approx(1e-9 * (np.e - 1) * np.exp(-10), rel=1e-5, abs=0)
    assert outcome[0, 0, 1] < 200


def crowded_network(size=36):
    rng = np.random.default_rng(0)
    triples = [rng.choice(size, 3, replace=False) for _ in range(2 * size)]
    lines = [f"X{a} + X{b} <-> X{c} ; {rng.lognormal(0, 2)}, 1" for a, b, c in triples]
    return tk.parse_reactions("\n".join(lines + [f"X{i} = {1 + i}" for i in np.unique(triples)]))


def test_dense_loops_agree_with_written_elimination():
    net = crowded_network()

    def solve():
        solver_for.cache_clear()
        run = Simulator(net, [experiment(net, {})], [np.array([0.1, 10])], [symbol("X1")])
        calls = sum(block[0, 0] < 0 for block in run.solver.machine.kernels[1])
        first = run(np.zeros((1, 0)), Accuracy()).results
        run.solver.machine.compile()
        np.testing.assert_array_equal(run(np.zeros((1, 0)), Accuracy()).results, first)
        return calls, first

    with patch.object(sparse, "_SMALLEST_CROWD", 1000):
        no_calls, written = solve()
    calls, looped = solve()
    assert (no_calls, calls) == (0, 9)
    np.testing.assert_allclose(looped, written, rtol=1e-9)


@pytest.mark.parametrize("leaders", [1, 3, 40])
def test_followers_do_not_depend_on_threads(leaders):
    net = tk.parse_reactions("A + B <-> C ; k, 1\nk = 2\nA = 1\nB = 2")
    plans = [experiment(net, {}), experiment(net, {"A": 50})]
    run = Simulator(net, plans, [np.array([0.1, 1])] * 2, [symbol("C")], ["k"])
    k = np.geomspace(0.1, 100, leaders)
    points = np.r_[k, np.outer(k, 1 + 1e-6 * np.arange(7)).ravel()][:, None]
    alone = run(points, Accuracy(max_steps=1000), followers=7)
    with patch.object(solver, "_INSTRUCTIONS_WORTH_A_THREAD", 0):
        shared = run(points, Accuracy(max_steps=1000), followers=7, workers=4)
    np.testing.assert_array_equal(shared.results, alone.results)


def test_a_cache_notices_a_change_in_another_module(tmp_path):
    package = tmp_path / "trial"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "middle.py").write_text("from .far import FACTOR\n")
    (package / "near.py").write_text(
        "from thermokin.engine.jit import jit\nfrom trial.middle import FACTOR\n"
        "scaled = jit(lambda x: FACTOR * x)\n"
    )
    script = "from trial.near import scaled; print(scaled(1), len(scaled.stats.cache_hits))"
    for factor, expected in [(2, "2 0"), (2, "2 1"), (3, "3 0")]:
        (package / "far.py").write_text(f"FACTOR = {factor}\n")
        output = subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True)
        assert output.strip() == expected
