import sys
from typing import NamedTuple

import numpy as np
import pytest

from edgewise.cli import main

MODEL = """\
import numpy as np
import edgewise as ew

def pick(x):
    return np.argmax(ew.relu6(ew.relu(x)), axis=-1)

@ew.jit(static_argnames="k")
def top(x, k, largest=True):
    values, indices = ew.top_k(x, k, largest=largest)
    return {"values": values, "indices": indices}

def layer(params, x):
    return x @ params["w"] + params["b"]

def minus(a, b):
    return a - b

def same(x):
    return x

def look_up(table, rows):
    return table[rows]
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def edgewise(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a new folder that holds model.py and x.npy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "model.py").write_text(MODEL)
    np.save("x.npy", np.float32([[4, 5.5, np.nan], [1, 9, 7]]))

    def command(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capsys.readouterr())

    yield command
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
