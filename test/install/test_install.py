"""Installs edgewise as its users do, into clean environments, and uses it outside the checkout.

The archives hold the working tree, and the git URL the last commit.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from snippets import ROOT, snippets

UV = os.environ.get("UV", "uv")
CLEAN = {name: x for name, x in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
MODEL = "import numpy as np\n\ndef pick(x):\n    return np.argmax(x, axis=-1)\n"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Built from a copy, so that nothing left by an earlier build can get in."""
    copy = tmp_path_factory.mktemp("checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run(UV, "build", "--python", sys.executable, cwd=copy)  # It makes the wheel from the archive.
    return copy / "dist"


def test_the_archives_hold_the_package_and_its_licence(dist):
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        names = set(wheel.namelist())
    expected = {
        f"edgewise/{path.relative_to(ROOT).as_posix().removeprefix('api/')}"
        for folder in ("api", "driver", "ir", "frontend", "passes", "lowering", "runtime")
        for path in (ROOT / folder).rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    assert {name for name in names if ".dist-info/" not in name} == {*expected, "edgewise/py.typed"}
    assert any(name.endswith("/LICENSE") for name in names)
    with tarfile.open(*dist.glob("*.tar.gz")) as archive:
        assert {"LICENSE", "README.md"} <= {name.partition("/")[2] for name in archive.getnames()}


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_works(route, dist, tmp_path):
    package = next(dist.glob("*.whl")) if route == "wheel" else f"git+{ROOT.as_uri()}"
    python, edgewise = (tmp_path / "env" / "bin" / name for name in ("python", "edgewise"))
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", python, package, cwd=tmp_path)
    where = run(python, "-c", "import edgewise; print(edgewise.__file__)", cwd=tmp_path)
    assert where.startswith(str(tmp_path))

    example = snippets(ROOT / "README.md")
    assert example, "the README has no Python example"
    (tmp_path / "example.py").write_text("".join(example), encoding="utf-8")
    run(python, "example.py", cwd=tmp_path)

    (tmp_path / "model.py").write_text(MODEL)
    np.save(tmp_path / "x.npy", np.float32([[4, 5.5, np.nan], [1, 3, 3]]))
    typed = ["model.py:pick", "--arg", "f32[2,3]"]
    assert "stablehlo.reduce" in run(edgewise, "dump", *typed, "--stage", "stablehlo", cwd=tmp_path)
    assert "[2 1]" in run(edgewise, "run", "model.py:pick", "x.npy", cwd=tmp_path)
    assert "xla" in run(edgewise, "check", *typed, cwd=tmp_path)
