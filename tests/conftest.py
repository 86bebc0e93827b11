"""Shared fixtures: the folder of public data, and the size of the studies."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# A shell starts background jobs with interrupts ignored, and some tests wait for one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """Return the folder that holds `data/` and `inputs/`, named by THERMOKIN_SHARED."""
    if "THERMOKIN_SHARED" not in os.environ:
        pytest.skip("THERMOKIN_SHARED does not name the folder of public data")
    return Path(os.environ["THERMOKIN_SHARED"])


@pytest.fixture(scope="session")
def full_study():
    """Say whether studies run over all their seeds (`make validate`) or over two."""
    return os.environ.get("THERMOKIN_STUDY") == "full"
