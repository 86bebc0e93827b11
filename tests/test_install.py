"""The installed package runs its demo, away from the checkout.

THERMOKIN_PYTHON names the Python to install into; by default it is the one that runs the tests.
Both routes install what is committed.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = [
    pytest.mark.study,
    pytest.mark.skipif(
        os.environ.get("THERMOKIN_STUDY") != "full",
        reason="installs every dependency; set THERMOKIN_STUDY=full",
    ),
]


def run(*words, **options):
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Return the folder of programs of a new environment."""
    folder = tmp_path_factory.mktemp("environment")
    run(os.environ.get("THERMOKIN_PYTHON", sys.executable), "-m", "venv", folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def install(programs, source):
    """Install thermokin in place of any earlier copy, and return its folder."""
    run(programs / "pip", "uninstall", "--quiet", "--yes", "thermokin")
    run(programs / "pip", "install", "--quiet", "--no-compile", source)
    script = "import thermokin; print(thermokin.__path__[0])"
    return Path(run(programs / "python", "-Bc", script, cwd=programs).strip())


def demo(programs, home):
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "NUMBA", "XDG"))}
    output = run(programs / "thermokin", "demo", cwd=home, env=plain | {"HOME": str(home)})
    assert "intervals hold the true constant" in output


def test_from_git(programs, tmp_path):
    assert ROOT not in install(programs, f"git+{ROOT.as_uri()}").parents
    demo(programs, tmp_path)


def test_a_wheel_in_a_folder_that_cannot_be_written(programs, tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "source")
    run(programs / "pip", "wheel", "--quiet", "--no-deps", "./source", cwd=tmp_path)
    package = install(programs, *tmp_path.glob("*.whl"))
    # Permissions do not stop root. A file in the place of each cache's folder stops everyone.
    blocks = [module.parent / "__pycache__" for module in package.rglob("__init__.py")]
    for block in blocks:
        shutil.rmtree(block, ignore_errors=True)
        block.touch()
    before = sorted(package.rglob("*"))
    try:
        demo(programs, tmp_path)
        assert sorted(package.rglob("*")) == before
    finally:
        for block in blocks:
            block.unlink()
    if sys.platform == "linux":
        assert any((tmp_path / ".cache").rglob("*.nbi")), "the compiled code was not kept"
