"""A demo workspace, made by the command that the wheel installs. All data here is synthetic."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAAS = Path(sys.executable).with_name("laas")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAAS_KEY_DIR", str(tmp_path_factory.mktemp("keys")))
        subprocess.run([LAAS, "demo"], cwd=folder, check=True, capture_output=True)
        yield folder / "laas-demo"


@pytest.fixture(autouse=True)
def workspace(demo, tmp_path, monkeypatch):
    """Each test runs in a copy of its own."""
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "workspace"))


@pytest.fixture
def program():
    return LAAS


@pytest.fixture
def command():
    """Runs the command line and gives its JSON."""

    def run(words):
        done = subprocess.run(
            [LAAS, *shlex.split(words), "--json"], check=False, capture_output=True
        )
        assert done.returncode < 3, done.stderr
        return json.loads(done.stdout)

    return run
