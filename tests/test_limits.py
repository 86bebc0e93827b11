"""Input past a limit is refused, and results do not depend on where the engine runs."""

import gzip
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import Executor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numba.core.codegen import get_host_cpu_features

import thermokin as tk
from thermokin.engine import sparse
from thermokin.io import files
from thermokin.model.formulas import MAX_NESTING
from thermokin.model.network import MAX_REACTIONS

DECAY = tk.parse_reactions("A -> ; k\nk = 1\nA = 1")
SBML = '<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">{}</sbml>'


@pytest.mark.parametrize("name", ["model.txt", "model.xml", "model.net.gz"])
def test_a_file_that_is_too_long(name, tmp_path):
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "wb") as file:
        file.write(b" " * 1001)
    with patch.object(files, "MAX_CHARACTERS", 1000), pytest.raises(tk.ThermokinError) as error:
        tk.read_model(tmp_path / name)
    assert "the limit is 1,000 characters" in str(error.value)


def test_a_packed_file_is_unpacked_only_as_far_as_the_limit(tmp_path):
    path = tmp_path / "model.xml.gz"
    path.write_bytes(gzip.compress(b" " * 10**7) * 21 + b"damage that reading would report")
    with pytest.raises(tk.ThermokinError, match="200,000,000 characters, unpacked"):
        tk.read_model(path)


@pytest.mark.parametrize("opening", ["(", "exp(", "-(", "2^("])
def test_a_formula_that_is_nested_too_deeply(opening):
    tk.parse_reactions(f"A -> ; rate = {opening * 20}A{')' * 20}")
    with pytest.raises(tk.ThermokinError, match=f"nested more than {MAX_NESTING}"):
        tk.parse_reactions(f"A -> ; rate = {opening * 10**4}A{')' * 10**4}")


def test_xml_that_is_nested_too_deeply(tmp_path):
    (tmp_path / "model.xml").write_text(SBML.format("<a>" * 10**5 + "</a>" * 10**5))
    with pytest.raises(tk.ThermokinError, match="nested more than 1,000"):
        tk.read_model(tmp_path / "model.xml")


# Each of these reactions is itself an error, so the limit is seen before any is parsed.
@pytest.mark.parametrize(
    ("name", "frame", "reaction"),
    [
        ("model.txt", "{}", "A + -> ;;\n"),
        ("model.net", "begin reactions\n{}end reactions", "1 7 8 k\n"),
        ("model.xml", SBML, "<reaction id=1/>"),
    ],
)
def test_too_many_reactions(name, frame, reaction, tmp_path):
    (tmp_path / name).write_text(frame.format(reaction * (MAX_REACTIONS + 1)))
    with pytest.raises(tk.ThermokinError, match=f"{name}: the limit is 200,000 reactions"):
        tk.read_model(tmp_path / name)


def test_equations_that_are_too_interlinked():
    full = [(i, j) for i in range(1000) for j in range(1000)]
    with pytest.raises(tk.ThermokinError, match="1,000 species are so interlinked"):
        next(sparse.pivot_order(full, 1000))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tk.simulate(DECAY, np.arange(10**5), draws=pd.DataFrame({"k": np.ones(10**5)})),
        lambda: tk.gillespie(DECAY, np.arange(10**4), runs=10**6),
    ],
)
def test_a_result_that_is_too_large(call):
    with pytest.raises(tk.ThermokinError, match="over 1,000,000,000 numbers"):
        call()


class Killing(Executor):
    """Passes tasks on, and calls `kill` once, when the first of them has ended."""

    def __init__(self, executor, kill):
        self.executor, self.kill, self.once = executor, kill, threading.Lock()

    def submit(self, *task):
        future = self.executor.submit(*task)
        future.add_done_callback(lambda _: self.once.acquire(blocking=False) and self.kill())
        return future


def test_a_dask_cluster_changes_no_ensemble_even_if_a_worker_dies():
    from distributed import Client, LocalCluster

    gene = tk.examples.model("gene")
    draws = pd.DataFrame({"k": np.geomspace(0.1, 10, 100)})
    alone = tk.gillespie(gene, [10, 50], runs=2000, seed=5, workers=1)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        workers = list(client.run(os.getpid).values())
        killing = Killing(executor, lambda: os.kill(workers.pop(), 9))
        for where in (executor, killing):
            shared = tk.gillespie(gene, [10, 50], runs=2000, seed=5, executor=where)
            assert shared.identical(alone)
        curves = tk.simulate(DECAY, [1, 2], draws=draws, executor=executor)
    assert len(workers) == 1
    assert curves.identical(tk.simulate(DECAY, [1, 2], draws=draws, workers=1))


@pytest.mark.study
@pytest.mark.parametrize(
    ("sign", "assembling"), [("-", True), ("+", False)], ids=["AVX-512 off", "no assembler"]
)
def test_the_engine_as_other_processors_run_it(sign, assembling, full_study):
    if not full_study:
        pytest.skip("repeats the engine's tests; set THERMOKIN_STUDY=full")
    script = f"from thermokin.engine import codegen; codegen.CAN_ASSEMBLE &= {assembling}\n"
    script += "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    tests = [
        Path(__file__).with_name(f"test_{name}.py") for name in ("engine", "paths", "stochastic")
    ]
    features = re.sub(r"\+(?=avx512|avx10)", sign, get_host_cpu_features())
    subprocess.run(
        [sys.executable, "-c", script, "-q", "-x", *tests],
        check=True,
        env=os.environ | {"NUMBA_CPU_FEATURES": features},
    )
