"""Timing that every benchmark shares. Import it first: it limits the libraries to one thread."""

import os
import platform
import time
from pathlib import Path

for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

RESULTS = Path(__file__).parent / "results"


def cpu_seconds():
    """Return the CPU time of this process and of its finished children, such as compilers."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def timed(work):
    """Return the CPU seconds that one call of `work` takes, and its result."""
    start = cpu_seconds()
    result = work()
    return cpu_seconds() - start, result


def best(work, seconds=1.0):
    """Return the least CPU time of one call of `work`, over rounds that fill `seconds`."""
    once = max(timed(work)[0], 1e-6)
    calls = max(1, int(0.02 / once))
    rounds = []
    end = time.perf_counter() + seconds
    while len(rounds) < 3 or time.perf_counter() < end:
        rounds.append(timed(lambda: [work() for _ in range(calls)])[0] / calls)
    return min(rounds)


def hardware():
    """Name the processor and the width of its vectors."""
    import llvmlite.binding as llvm

    from thermokin.engine.codegen import LANES

    return f"{platform.machine()} {llvm.get_host_cpu_name()}, {LANES} lanes"


def table(header, rows):
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
