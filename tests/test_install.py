"""padloom as a user gets it: installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import FORMATS, ROOT, losses, python_examples

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def from_wheel(source):
    run(sys.executable, "-m", "build", "--outdir", "dist", source)
    return next(Path("dist").glob("*.whl"))


def from_git(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Everything"]):
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_the_demo_runs_offline_and_the_readme_example_works(package, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "out"))
    venv.create("env", symlinks=True)
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package(source))
    shutil.rmtree(source)
    # Lend it our dependencies. The hook of our own editable install is a .pth file too, and is not followed.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import padloom; print(padloom.__file__)").startswith(str(packages))

    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    if package is from_wheel:
        output = run(tmp_path / "env/bin/padloom", "demo", env=offline, stderr=subprocess.STDOUT)
        assert [after < 0.99 * before for before, after in losses(output)] == [True] * len(FORMATS)
        assert output.rstrip().endswith("steps")  # Nothing complains as the process ends.
    else:
        assert losses(run(python, "-m", "padloom", "demo", "--format", "hbert", env=offline))
        assert float(run(python, "-c", python_examples("README.md")[0]).split()[-1]) < 0.5
