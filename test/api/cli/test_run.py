import io
import os
import pickle
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib import format as npy

ON_HOST = ("--backend", "reference")


def test_results_are_printed(edgewise, backend):
    outcome = edgewise("run", "model.py:pick", "x.npy", "--backend", backend)
    assert outcome == (0, "result: i64[2]\n[2 1]\n", "")


def test_results_are_saved_by_name_wherever_the_flags_stand(edgewise):
    line = "run model.py:top --static k=1 x.npy --static largest=false -o out.npz"
    assert edgewise(*line.split()) == (0, "", "")
    with np.load("out.npz") as saved:
        assert {name: x.tolist() for name, x in saved.items()} == {
            "result.values": [[4], [1]],
            "result.indices": [[0], [0]],
        }


def test_ir_text_runs_at_any_size_that_fits(edgewise):
    Path("p.ewir").write_text(edgewise("dump", "model.py:pick", "--arg", "f32[batch,3]").out)
    assert edgewise("run", "p.ewir", "x.npy", *ON_HOST).out.endswith("[2 1]\n")
    np.save("wide.npy", np.zeros((2, 4), np.float32))
    status, _, err = edgewise("run", "p.ewir", "wide.npy")
    assert status == 1 and "argument x must be f32[batch,3] with batch = 2, but is f32[2,4]" in err
    assert "pick takes (x), but is given nothing" in edgewise("run", "p.ewir").err


@pytest.mark.parametrize("source", ["model.py:minus", "minus.ewir"])
@pytest.mark.parametrize("inputs", ["named.npz", "ordered.npz", "b.npz a.npy", "a.npy b.npz"])
def test_inputs_go_by_name_and_else_in_order(edgewise, source, inputs):
    types = ["--arg", "i64", "--arg", "i64"]
    Path("minus.ewir").write_text(edgewise("dump", "model.py:minus", *types).out)
    np.savez_compressed("named.npz", b=3, a=10)
    np.savez("ordered.npz", 10, 3)
    np.savez("b.npz", b=3)
    np.save("a.npy", 10)
    assert edgewise("run", source, *inputs.split(), *ON_HOST).out == "result: i64[]\n7\n"


def test_the_name_of_a_lone_array_does_not_matter(edgewise):
    np.savez("data.npz", logits=np.float32([1, 3, 2]))
    assert edgewise("run", "model.py:pick", "data.npz", *ON_HOST).out.endswith("\n1\n")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "bool", "<c8", ml_dtypes.bfloat16])
def test_every_npy_layout_is_read(edgewise, version, dtype):
    array = np.asfortranarray(np.array([[0, 1, 2], [3, 0, 5]]).astype(dtype))
    with open("données 1.npy", "wb") as file:
        npy.write_array(file, array, version)
    assert edgewise("run", "model.py:same", "données 1.npy", "-o", "o.npy", *ON_HOST).status == 0
    saved = np.load("o.npy")
    assert (saved.view(dtype) if saved.dtype.kind == "V" else saved).tolist() == array.tolist()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_every_npz_layout_is_read(edgewise, version, method):
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.writestr("x.npy", written(npy.write_array, np.int8([1, 2]), version))
    assert edgewise("run", "model.py:same", "x.npz", *ON_HOST).out.endswith("[1 2]\n")


def test_a_file_from_python_2_is_read_without_a_warning(edgewise, recwarn):
    Path("old.npy").write_bytes(header((1,)).replace(b"(1,), ", b"(1L,),") + bytes(4))
    assert edgewise("run", "model.py:same", "old.npy", *ON_HOST).out.endswith("[0.]\n")
    assert not recwarn


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def written(write, *args, **kwargs):
    write(buffer := io.BytesIO(), *args, **kwargs)
    return buffer.getvalue()


def header(shape):
    declared = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return written(npy.write_array_header_1_0, declared)


BAD_INPUTS = {
    "objects": (written(np.save, np.array([MakesAFolder()])), "holds pickled objects"),
    "zipped objects": (written(np.savez, x=np.array([MakesAFolder()])), "holds pickled objects"),
    "pickle": (pickle.dumps(MakesAFolder()), "not a sound .npy or .npz file"),
    "strings": (written(np.save, np.array(["a"])), "holds strings"),
    "empty": (b"", "not a sound"),
    "csv": (b"1,2,3\n4,5,6\n", "not a sound"),
    "cut": (written(np.save, np.ones(9))[:-1], "is cut short: 71 of 72 bytes"),
    "cut zip": (written(np.savez, np.ones(9))[:-30], "not a sound"),
    "damaged zip": (written(np.savez, np.ones(9000)).replace(b"(9000,", b"(1000,"), "not a sound"),
    "a later version": (b"\x93NUMPY\x04" + header((0,))[7:], "unknown format version 4.0"),
    "no element type": (header((0,)).replace(b"'<f4'", b"()   "), "not a sound"),
    "declares 4 TB": (header((10**12,)), "is cut short"),
    "negative size": (header((-1,)), "bad.npy"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_is_refused(edgewise, case):
    data, words = BAD_INPUTS[case]
    Path("bad.npy").write_bytes(data)
    status, out, err = edgewise("run", "model.py:same", "bad.npy")
    assert (status, out) == (1, "") and words in err and "hint: " in err
    assert not os.path.exists("unpickled")


def test_a_failed_run_or_write_keeps_the_old_output(edgewise, monkeypatch):
    Path("out.npz").write_text("old")
    np.save("rows.npy", [5])
    status, _, err = edgewise("run", "model.py:look_up", "x.npy", "rows.npy", "-o", "out.npz")
    assert status == 1 and err.startswith("model.py:22: index 5")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = sorted(os.listdir())
    monkeypatch.setattr(os, "fsync", full_disk)
    status, _, err = edgewise("run", "model.py:same", "x.npy", "-o", "out.npz", *ON_HOST)
    assert status == 1 and err.startswith("cannot write out.npz: No space left")
    assert Path("out.npz").read_text() == "old" and sorted(os.listdir()) == before


def test_a_missing_device_is_named(edgewise):
    status, _, err = edgewise("run", "model.py:pick", "x.npy", "--device", "cpu:99")
    assert status == 1 and err.startswith("there is no device cpu:99")


def test_numbered_entries_go_by_their_numbers(edgewise):
    np.savez("pair.npz", arr_1=1, arr_0=10)
    assert edgewise("run", "model.py:minus", "pair.npz").out.endswith("\n9\n")
