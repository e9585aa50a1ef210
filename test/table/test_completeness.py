"""No function is supported without a record."""

import inspect
import re
import runpy

from snippets import ROOT
from table.cases import all_records

import edgewise as ew

TESTED_ELSEWHERE = {
    "api/test_array_api.py": "broadcast_shapes finfo iinfo isdtype",
    "frontend/test_norm_clipping.py": "clip_by_norm clip_by_global_norm",
    "frontend/test_saturate_cast.py": "saturate_cast",
}


def recorded():
    return {record.name.removeprefix("numpy.") for record in all_records().values()}


def test_every_numpy_function_in_the_manual_has_a_record():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_functions.py"))
    names = [*generator["numpy_functions"](), *generator["ufunc_methods"]()]
    assert {"einsum", "mod", "put", "linalg.solve", "gcd.reduce"} <= set(names)
    assert [name for name in names if name not in recorded()] == []


def test_every_public_array_function_has_a_record():
    functions = {
        name
        for name in ew.__all__
        if inspect.isfunction(f := getattr(ew, name)) and ".frontend." in f.__module__
    }
    for path, names in TESTED_ELSEWHERE.items():
        source = (ROOT / "test" / path).read_text(encoding="utf-8")
        assert [name for name in names.split() if name not in source] == []
        functions -= set(names.split())
    assert functions - recorded() == set()


def test_the_manual_lists_every_function():
    """It may list more: an older NumPy has fewer."""
    rendered = runpy.run_path(str(ROOT / "docs" / "generate_functions.py"))["render"]()
    written = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
    missing = set(re.findall(r"`\w+`", rendered)) - set(re.findall(r"`\w+`", written))
    assert not missing, "run: uv run python docs/generate_functions.py"
