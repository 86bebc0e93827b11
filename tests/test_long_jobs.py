"""Fits that are saved, interrupted, killed, or run elsewhere."""

import multiprocessing
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import thermokin as tk
from thermokin import examples

SPAWN = multiprocessing.get_context("spawn")
FIRST_FORMAT = Path(__file__).parent / "data" / "format_1.nc"


def square():
    net = examples.model("binding_square")
    conditions = examples.BINDING_SQUARE_CONDITIONS
    data = tk.synthetic_data(net, examples.BINDING_SQUARE_TIMES, conditions, seed=0)
    return tk.Problem(net, data, conditions)


@pytest.fixture(scope="module")
def plain():
    return tk.fit(square(), seed=3, workers=1)


def assert_same(fit, other):
    np.testing.assert_array_equal(fit.theta, other.theta)
    np.testing.assert_array_equal(fit.mode, other.mode)
    assert fit.evaluations == other.evaluations


def test_a_used_problem_works_in_a_spawned_process(plain):
    problem, points = plain.problem, plain.thinned(5)
    with ProcessPoolExecutor(1, SPAWN) as pool:
        there = pool.submit(problem.log_posterior, points).result()
        assert_same(tk.fit(problem, seed=3, executor=pool), plain)
    np.testing.assert_array_equal(there, problem.log_posterior(points))
    assert pickle.loads(pickle.dumps(plain)).summary().equals(plain.summary())


def test_threads_change_nothing(plain):
    assert_same(tk.fit(plain.problem, seed=3, workers=3), plain)


def test_a_dask_cluster_changes_nothing_even_if_a_worker_dies(plain):
    import os

    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(text):
            if text.startswith("Sampling") and victims:
                os.kill(victims.pop(), 9)

        executor = client.get_executor(pure=False)
        assert_same(tk.fit(plain.problem, seed=3, executor=executor, progress=kill_midway), plain)
    assert not victims


def slow_fit(path):
    tk.fit(square(), seed=3, checkpoint=path, progress=lambda _: time.sleep(0.1))


def test_a_fit_killed_at_random_moments_resumes_exactly(plain, tmp_path):
    path, rng = tmp_path / "log", np.random.default_rng(0)
    for _ in range(3):
        size = path.stat().st_size if path.exists() else 200
        process = SPAWN.Process(target=slow_fit, args=[path])
        process.start()
        while process.is_alive() and not (path.exists() and path.stat().st_size > size):
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        process.join()
    assert_same(tk.fit(plain.problem, checkpoint=path), plain)  # the seed is in the file
    whole = path.read_bytes()
    for end in rng.integers(200, len(whole), 4):  # as if the disk had filled, or a write were torn
        path.write_bytes(whole[:end] + b"\0" * 9)
        assert_same(tk.fit(plain.problem, seed=3, checkpoint=path), plain)


def test_a_checkpoint_spares_other_files(plain, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(tk.ThermokinError, match="not a checkpoint"):
        tk.fit(plain.problem, checkpoint=tmp_path / "notes")
    tk.fit(plain.problem, "mode", 1, checkpoint=tmp_path / "log")
    with pytest.raises(tk.ThermokinError, match="another problem or seed"):
        tk.fit(plain.problem.replace(noise="normal"), "mode", 1, checkpoint=tmp_path / "log")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("phase", "calls", "is_sampled"), [("Climbing", 1, False), ("Sampling", 3, True)]
)
def test_an_interrupt_keeps_what_was_computed(plain, phase, calls, is_sampled):
    seen = []

    def interrupt(text):
        seen.extend([text] * text.startswith(phase))
        if len(seen) == calls:
            raise KeyboardInterrupt

    fit = tk.fit(plain.problem, seed=3, progress=interrupt)
    assert (fit.is_sampled, fit.converged) == (is_sampled, False)
    assert "Interrupted" in repr(fit)
    np.testing.assert_allclose(fit.values, plain.values, rtol=0.05)


def test_a_saved_fit_comes_back_whole(plain, tmp_path):
    plain.save(tmp_path / "fit.nc")
    again = tk.load(tmp_path / "fit.nc")
    assert_same(again, plain)
    assert (repr(again), again.network, again.settings) == (
        repr(plain),
        plain.network,
        plain.settings,
    )
    assert_same(tk.fit(again.problem, seed=again.settings["seed"]), plain)
    draws = xr.load_dataset(tmp_path / "fit.nc", engine="scipy").draws.sel(parameter="kr_ba")
    np.testing.assert_array_equal(draws.to_numpy().ravel(), plain.draws["kr_ba"])


def test_a_saved_petab_fit_comes_back_whole(shared, tmp_path):
    problem = tk.read_petab(shared / "data/petab-suite/v2.0.0/0003/_0003.yaml")
    tk.fit(problem, "mode", 0).save(tmp_path / "fit.nc")
    again = tk.load(tmp_path / "fit.nc")
    assert again.problem.log_likelihood() == problem.log_likelihood()
    assert str(shared).encode() not in (tmp_path / "fit.nc").read_bytes()
    tk.write_sbml(again.network, tmp_path / "model.xml")
    assert tk.read_model(tmp_path / "model.xml").parameters["a0"] == pytest.approx(
        again.values["a0"]
    )


def test_the_first_format_still_opens():
    fit = tk.load(FIRST_FORMAT)
    assert fit.problem.estimated == ("kon", "koff", "scale", "sigma")
    assert fit.problem.priors["kon"] == tk.LogNormal(1, 30)
    assert fit.problem.conditions["washed"][1] == tk.Period(0, {"L": 0})
    assert (len(fit.problem.rows), fit.settings["seed"], len(fit.draws)) == (12, 0, 1000)
    # The data were made with these values, and a fit of the stored problem finds the stored mode.
    np.testing.assert_allclose(fit.values[:3], [2, 0.5, 10], rtol=0.15)
    np.testing.assert_allclose(tk.fit(fit.problem, "mode", 1).values, fit.values, rtol=1e-3)


def test_damaged_files_are_refused(tmp_path):
    whole = FIRST_FORMAT.read_bytes()
    for content in (
        b"",
        b"time,A\n",
        whole[: len(whole) // 2],
        whole.replace(b"Period", b"system"),
    ):
        (tmp_path / "fit.nc").write_bytes(content)
        with pytest.raises(tk.ThermokinError, match="not a saved fit"):
            tk.load(tmp_path / "fit.nc")


def test_a_full_disk_leaves_the_earlier_file(plain, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "fit.nc").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(tk.ThermokinError, match="too large"):
            plain.save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.nc", "earlier")]


@pytest.mark.parametrize("observable", ["B", "K * B"])
def test_a_prior_on_a_name_whose_inputs_are_fixed_survives_saving(tmp_path, observable):
    net = tk.parse_reactions(
        "A <-> B ; on, off\nB -> ; k\non = 1\noff = 2\nk = 1\nK = off / on\nA = 1"
    )
    observables = {"y": observable}
    data = tk.synthetic_data(net, [0.5, 1, 2, 4], None, observables, 0.05, seed=0)
    priors = {"K": tk.Normal(2, 0.1), "on": 1, "off": 2}
    fit = tk.fit(tk.Problem(net, data, None, observables, priors=priors), "mode", 0)
    fit.save(tmp_path / "fit.nc")
    assert list(fit.values.index) == ["k"]
    assert tk.load(tmp_path / "fit.nc").summary().equals(fit.summary())


@pytest.mark.parametrize("budgets", [(5000, None), (8000, 12000), (None, 8000)])
def test_a_checkpoint_goes_on_under_another_budget(tmp_path, budgets):
    for budget in budgets:
        resumed = tk.fit(square(), seed=3, budget=budget, checkpoint=tmp_path / "log", workers=1)
    assert_same(resumed, tk.fit(square(), seed=3, budget=budgets[1], workers=1))
