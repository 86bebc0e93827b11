"""The dashboards without a browser: their state, their Python, their errors and their threads."""

import threading

import numpy as np
import pytest

import thermokin as tk
from thermokin.cli.main import main

TRIANGLE = "a: A <-> B ; 2, 1\nb: B <-> C ; 3, 1\nc: C <-> A ; 1, 0.6\nA = 1"
AWKWARD = "<img src=x>'\\"


@pytest.fixture(scope="module")
def triangle():
    return tk.parse_reactions(TRIANGLE)


@pytest.fixture(scope="module")
def problem(triangle):
    data = tk.synthetic_data(tk.repair(triangle), [0.1, 0.3, 1, 3], sigma=0.1, seed=0)
    return tk.Problem(triangle, data, priors={"kr_a": tk.LogNormal(1, 3)})


def reproduced(board, **names):
    scope = {"tk": tk, "np": np, **names}
    exec(board.code, scope)
    return scope


def test_priors_open_on_the_users_own_problem(problem):
    board = tk.PriorsDashboard(problem)
    assert board.problem.priors == problem.priors
    board.set(target="kf_b", kappa0=-1, tau=0.5, lam=0.25)
    assert board.problem.priors == problem.priors | {"kf_b": tk.Arrhenius(-1, 0.5, 0.25)}
    assert board.reset().problem.priors == problem.priors


def test_a_dragged_fit_is_the_one_that_its_python_makes(problem):
    board = tk.PriorsDashboard(problem).set(least=-17, greatest=-3, mean=-7).set(a=3, b=1)
    assert board.priors["kf_a"].kappa0 == pytest.approx(-5.101, abs=1e-3)
    again = reproduced(board, problem=problem)["fit"]
    assert again.problem.arguments["priors"] == board.problem.arguments["priors"]
    np.testing.assert_allclose(again.values, board.fit.values, rtol=1e-2)


@pytest.mark.parametrize("settings", [{}, {"method": "mem", "draws": 500, "climb_steps": 50}])
def test_a_sampled_fit_is_the_one_that_its_python_makes(problem, settings):
    board = tk.PriorsDashboard(problem).set(kappa0=2).set(**settings).sample().wait()
    assert board.fit.is_sampled
    assert reproduced(board, problem=problem)["fit"].draws.equals(board.fit.draws)


def test_a_stale_fit_never_replaces_a_newer_one(problem, monkeypatch):
    board = tk.PriorsDashboard(problem)
    finished = threading.Event()
    release = threading.Event()

    def late(*arguments, **options):
        result = tk.fit(*arguments, **options)
        if result.is_sampled:
            finished.set()
            release.wait()
        return result

    monkeypatch.setattr("thermokin.dashboards.priors.fit", late)
    board.sample()
    assert finished.wait(300)
    newer = board.set(kappa0=1).fit
    release.set()
    assert board.wait().fit is newer


def test_an_error_is_shown_and_the_last_result_stays(problem):
    board = tk.PriorsDashboard(problem).set(least=-17, greatest=-3, mean=-7)
    before = board.fit
    board.controls["mean"].value = -2
    assert "no Arrhenius prior spans" in board.error
    assert board.fit is before
    assert board.set(mean=-7).error == ""
    assert "budget must be" in board.set(budget=5).sample().wait().error


def test_cycles_follow_the_constants(triangle):
    board = tk.CyclesDashboard(triangle)
    affinity, flux, _ = board.figures["cycles"].data
    assert affinity.y[0] == pytest.approx(5.71, abs=0.005)
    np.testing.assert_allclose(flux.y, 0.3, rtol=1e-5)
    assert board.flows["entropy_production"][-1] == pytest.approx(0.3 * np.log(10), rel=1e-5)
    board.move({"kf_a": 20}).lock("kf_a").repair()
    assert (board.network.parameters["kf_a"], board.report.verdict) == (20, "consistent")
    assert reproduced(board, net=triangle)["changed"].parameters == board.network.parameters
    board.move({"kf_a": 2}).lock(*triangle.parameters).buttons["Repair"].click()
    assert "kf_a" in board.error


@pytest.mark.parametrize(
    ("text", "said"),
    [("A -> B ; 1\nA = 1", "No cycles"), ("A <-> B\nB <-> C\nC <-> A", "Fluxes cannot be shown")],
)
def test_cycles_of_a_model_with_little_to_show(text, said):
    assert said in tk.CyclesDashboard(tk.parse_reactions(text)).summary.value


def test_fluxes_return_once_the_model_settles():
    board = tk.CyclesDashboard(tk.parse_reactions("-> A ; 1\nA -> ; k\nk = 0"))
    assert board.flows is None
    np.testing.assert_allclose(board.move({"k": 2}).wait().flows["flux"][-1], 1, rtol=1e-5)


def test_simulation_is_the_one_that_its_python_makes(triangle):
    board = tk.SimulationDashboard(triangle).move({"kf_a": 5}).set(volume=33.3, until=2).wait()
    again = reproduced(board, net=triangle)
    assert again["curves"].equals(board.curves)
    assert again["runs"].equals(board.runs)
    assert (board.runs.sum("species") == 33).all()


def test_the_curves_stay_when_the_runs_fail():
    board = tk.SimulationDashboard(tk.parse_reactions("A -> B ; rate = -1\nB = 9\nA = 1"), 1).wait()
    assert "negative" in board.error
    assert board.curves.sel(species="A")[-1] == pytest.approx(2)


def test_modules_undo_and_python():
    net = tk.examples.model("red_cell")
    board = tk.ModulesDashboard(net, as_written=True).set(level="clique").set(count=9)
    nine = board.modules.modules
    board.merge(*board.modules.junctions.edges[0]).copy_species().set(a=["GSH"], b=["PEP"])
    again = reproduced(board, net=net)
    assert (again["modules"].modules, again["answer"]) == (board.modules.modules, board.answer)
    assert board.undo().undo().modules.modules == nine
    assert len(board.undo().undo().modules) == 14


def test_identifiability_and_design_are_those_that_their_python_makes():
    net = tk.parse_reactions("A -> ; p * q\np = 2\nq = 0.5\nA = 1")
    problem = tk.Problem(net, tk.synthetic_data(net, [1, 2, 3], sigma=0.01, seed=0))
    board = tk.IdentifiabilityDashboard(problem).fix().wait()
    assert not board.result.groups
    assert reproduced(board, problem=problem)["result"].verdicts.equals(board.result.verdicts)

    net = tk.parse_reactions(TRIANGLE)
    conditions = {"low": {}, "high": {"B": 3}}
    board = tk.DesignDashboard(tk.repair(net), conditions, [0.1, 1, np.inf], sigma=0.1)
    assert board.set(condition="high", t1=0.5).design.times["low"][0] == 0.1
    again = reproduced(board, net=tk.repair(net), conditions=conditions)["design"]
    assert (again.times["high"][0], again.d_criterion) == (0.5, board.design.d_criterion)


def test_names_stay_text():
    net = tk.parse_reactions(f'"{AWKWARD}" <-> B ; 1, 1\nB <-> C ; 1, 1\nB = 5')
    assert AWKWARD in net.species
    modules = tk.ModulesDashboard(net).set(a=[AWKWARD], b=["C"])
    simulation = tk.SimulationDashboard(net).move({AWKWARD: 2}).wait()
    assert reproduced(modules, net=net)["answer"].a == {AWKWARD}
    assert reproduced(simulation, net=net)["changed"].initial[AWKWARD] == 2
    for board in (modules, simulation):
        assert all("<img" not in chart.spec for chart in board.charts.values())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: tk.PriorsDashboard(net), "expected a Problem"),
        (lambda net: tk.CyclesDashboard(TRIANGLE), "expected a Network"),
        (lambda net: tk.SimulationDashboard(net, until=-1), "until must be"),
        (lambda net: tk.SimulationDashboard(net).set(volme=1), "Did you mean 'volume'"),
        (lambda net: tk.SimulationDashboard(net).set(volume=0), "above 0"),
        (lambda net: tk.SimulationDashboard(net).set(runs=1000), "runs"),
        (lambda net: tk.SimulationDashboard(net).set(species=["Z"]), "'Z' is not"),
        (lambda net: tk.CyclesDashboard(net).move({"k": 1}), "'k' is not"),
        (lambda net: tk.ModulesDashboard(net).set(level="fine"), "no value"),
        (lambda net: tk.DesignDashboard(net, {"x": {}}, [np.inf]), "no time to move"),
    ],
)
def test_bad_input(triangle, call, message):
    with pytest.raises(tk.ThermokinError, match=message):
        call(triangle)


def test_lab_copies_the_course_and_overwrites_nothing(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    first, second, *others = sorted(tmp_path.glob("*.ipynb"))
    first.write_text("my notes")
    second.unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (first.read_text(), second.exists(), len(others)) == ("my notes", True, 6)
    assert main(["lab", str(first), "--copy-only"]) == 2
    assert "cannot put the lessons" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [tk.CyclesDashboard, tk.SimulationDashboard])
def test_a_computed_constant_that_is_set_back_stays_set(kind):
    net = tk.parse_reactions("A <-> B ; on, off\non = 1\nK = 2\noff = K * on\nA = 100")
    board = kind(net).move({"on": 3}).move({"off": 2}).move({"A": 50}).move({"A": 100}).wait()
    scope = {"tk": tk, "np": np, "net": net}
    exec(board.code, scope)
    assert board.values == {"on": 3, "off": 2}
    assert scope["changed"].start["off"] == board.network.start["off"] == 2
