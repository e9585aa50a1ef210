"""What `to_torch` takes and returns."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import edgewise as ew

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
TYPES += " complex64 complex128"

VIEWS = {
    "whole": lambda x: x,
    "last step": lambda x: x[:, -1],
    "one row's last step": lambda x: x[:1, -1],
    "transposed": lambda x: x.permute(2, 0, 1),
    "every third": lambda x: x[..., 1::3],
    "expanded": lambda x: x[0, :1].expand(5, -1),
    "0-d": lambda x: x[1, 2, 3],
    "empty": lambda x: x[:, :0],
}

double = ew.to_torch(lambda x: x + x)


@pytest.mark.parametrize("name", TYPES.split())
def test_each_type_is_kept(name):
    x = torch.tensor([[0, 1, 2], [3, 0, 5]]).to(getattr(torch, name))
    y = ew.to_torch(lambda x: x[::-1])(x[:, -1])
    assert (y.dtype, y.tolist()) == (x.dtype, x[:, -1].tolist()[::-1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("width", [4, 6000])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views(view, width, dtype):
    x = view(torch.randn(2, 3, width).to(dtype))
    assert_close(double(x), x + x, rtol=0, atol=0)


def test_conjugate_and_negative_views():
    z = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert z.is_conj() and z.imag.is_neg()
    assert double(z).tolist() == [2 - 4j, 6 + 8j]
    assert double(z.imag).tolist() == [-4, 8]


def test_memory_is_shared_both_ways(monkeypatch):
    from edgewise.driver.runner import Runner

    seen, run = [], Runner.__call__

    def noting(self, arguments):
        results = run(self, arguments)
        seen.append((arguments[0].ctypes.data, results[0]._buffer.unsafe_buffer_pointer()))
        return results

    monkeypatch.setattr(Runner, "__call__", noting)
    x = torch.randn(4, 3, 8192).bfloat16()[:, -1]
    y = ew.to_torch(lambda x: -x)(x)
    assert seen == [(x.data_ptr(), y.data_ptr())]


@pytest.mark.parametrize("batch", [1, 3])
def test_a_growing_sequence_does_not_compile_at_each_step(batch, compiles):
    pick = ew.to_torch(lambda logits: np.argmax(logits, axis=-1))
    for length in range(2, 12):
        logits = torch.randn(batch, length, 5000)
        assert_close(pick(logits[:, -1]), logits[:, -1].argmax(-1))
    assert len(compiles) == (1 if batch == 1 else 2)


@dataclasses.dataclass
class Affine:
    w: object
    b: object


def test_nested_arguments_of_all_kinds():
    @ew.to_torch
    def f(layer, x, *, extra, scale, mode="sum"):
        y = (x @ layer.w + layer.b + extra["array"]) * scale
        return {"y": y, "parts": (Affine(y.sum(), None), mode), "count": extra["count"] + 1}

    layer = Affine(torch.nn.Parameter(torch.eye(2)), np.ones(2, np.float32))
    extra = {"array": ew.ones(2, "float32"), "count": 4}
    found = f(layer, torch.tensor([1.0, 2]), extra=extra, scale=2)
    assert_close(found["y"], torch.tensor([6.0, 8]))
    assert_close(found["parts"][0].w, torch.tensor(14.0))
    assert (found["parts"][1], found["count"], type(found["count"])) == ("sum", 5, int)


def test_a_key_goes_out_as_a_tensor_and_comes_back():
    def draw(key):
        key, now = ew.random.split(key)
        return key, ew.random.uniform(now, (3,))

    ours = theirs = ew.random.key(7)
    for _ in range(2):
        (ours, wanted), (theirs, found) = draw(ours), ew.to_torch(draw)(theirs)
        assert isinstance(theirs, torch.Tensor) and found.tolist() == wanted.tolist()


def test_a_list_that_a_loop_fills():
    def powers(x):
        found = []
        for _ in range(100):
            x = x * 1.01
            found.append(x)
        return found

    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    found = ew.to_torch(powers)(x)
    assert_close(found, powers(x))
    assert_close(torch.autograd.grad(found[49].sum(), x)[0], torch.full_like(x, 1.01**50))


def first(x, k):
    return x[:k]


@pytest.mark.parametrize(
    "f",
    [
        ew.to_torch(first, static_argnames="k"),
        ew.to_torch(ew.jit(first, static_argnames="k")),
        ew.to_torch(ew.jit(first), static_argnames="k"),
    ],
)
def test_static_arguments(f):
    assert [f(torch.arange(4), 1).tolist(), f(torch.arange(4), k=2).tolist()] == [[0], [0, 1]]


def test_a_program():
    f = ew.to_torch(ew.trace(lambda x, a: x * x * a, ew.Spec(("n",), "float32"), np.float32(1)))
    for n in (2, 3):
        x = torch.arange(float(n), requires_grad=True)
        f(x, 3).sum().backward()
        assert_close(x.grad, 6 * x)
    with pytest.raises(ew.DTypeError):
        f(torch.arange(3), 3)


class Scaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factor, self.head = 2, ew.to_torch(self.jitted)

    @ew.to_torch
    def forward(self, x):
        return x * self.factor

    @ew.jit(static_argnames="k")
    def jitted(self, x, k):
        return x[:k] * self.factor


def test_methods():
    module, x = Scaler(), torch.ones(2)
    assert (module(x).tolist(), module.head(x, 1).tolist()) == ([2, 2], [2])
    module.factor = 3
    assert (module(x).tolist(), module.head(x, 1).tolist()) == ([3, 3], [3])
    assert copy.deepcopy(module)(x).tolist() == [3, 3]


def test_it_is_the_function_itself_in_a_trace():
    assert ew.grad(lambda x: double(x))(1.0) == 2


def test_under_disable_jit():
    x = torch.ones(2, requires_grad=True)
    with ew.debug.disable_jit():
        double(x).sum().backward()
    assert x.grad.tolist() == [2, 2]


@pytest.mark.parametrize("size", [3, 2**19])
@pytest.mark.parametrize("other", [None, ew.zeros(1)], ids=["tensors", "with an Array"])
def test_results_share_memory_with_nothing(size, other):
    kept, table = [], np.ones(size, np.float32)

    @ew.to_torch
    def f(x, _):
        kept.append(y := x + 1)
        return x, x[::-1], y, y, table

    x = torch.zeros(size)
    results, later = f(x, other), f(x, other)
    for i, y in enumerate(results):
        y.fill_(10 + i)
    assert [y.unique().item() for y in (x, *results, *later)] == [0, *range(10, 15), 0, 0, 1, 1, 1]
    assert (np.asarray(kept) == 1).all() and (table == 1).all()


@ew.to_torch
def increment(x):
    x += 1
    return x, x[::-1]


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16])
def test_a_write_reaches_the_tensor(dtype):
    for length in (2, 3, 4):  # The later strides are packed.
        base = torch.zeros(2, length, 3000, dtype=dtype)
        same, flipped = increment(x := base[:, -1])
        flipped += 1
        assert same is x and base._version == 1
        assert (base[:, -1] == 1).all() and not base[:, :-1].any()


def test_a_write_reaches_a_conjugate_view():
    def rotate(z):
        z *= 1j

    z = torch.tensor([1 + 2j])
    ew.to_torch(rotate)(z.conj())
    assert z.tolist() == [2 - 1j]


def test_a_tensor_that_is_only_read_keeps_its_version():
    double(x := torch.ones(2))
    assert x._version == 0


def test_writes_that_are_refused_change_nothing():
    def add_to(x, y):
        x += y

    def fails(x):
        x += 1
        raise KeyError

    x = torch.zeros(3)
    with pytest.raises(ew.TraceError, match="overlap each other"):
        increment(x.expand(2, 3))
    with pytest.raises(ew.TraceError, match="overlaps another argument"):
        ew.to_torch(add_to)(x[1:], x[:-1])
    with pytest.raises(ew.TraceError, match="then raises KeyError"):
        ew.to_torch(fails)(x)
    assert not x.any()


def test_a_changed_container_holds_tensors():
    @ew.to_torch
    def remember(state, x):
        state["last"], state["steps"] = x * 2, state["steps"] + 1

    x, kept = torch.ones(2, requires_grad=True), torch.zeros(1)
    remember(state := {"steps": 0, "kept": kept}, x)
    state["last"].sum().backward()
    assert state["kept"] is kept and (state["steps"], x.grad.tolist()) == (1, [2, 2])


def test_run_time_checks_raise():
    with pytest.raises(ew.BoundsError, match="5"):
        ew.to_torch(lambda x, i: x[i])(torch.ones(3), torch.tensor(5))
    with pytest.raises(ew.NumericsError):
        ew.to_torch(ew.random.categorical)(ew.random.key(0), torch.tensor([0, torch.nan]))
    with pytest.raises(ew.NumericsError, match="log"):
        ew.to_torch(ew.jit(lambda x: np.log(x), check_numerics=True))(torch.zeros(1))


UNSUPPORTED = {
    "float8_e4m3fn": lambda: torch.ones(2).to(torch.float8_e4m3fn),
    "sparse_coo": lambda: torch.ones(2).to_sparse(),
    "sparse_csr": lambda: torch.ones(2, 2).to_sparse_csr(),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
    "meta": lambda: torch.ones(2, device="meta"),
    "nested": lambda: torch.nested.nested_tensor([[1.0], [2.0, 3]], layout=torch.jagged),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("take", [double, ew.asarray, ew.from_dlpack])
@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_unsupported_tensors(kind, take):
    with pytest.raises(ew.DTypeError, match=f"x is .*{kind}"):
        take(UNSUPPORTED[kind]())


READERS = [ew.asarray, ew.from_dlpack, ew.jit(lambda x: x.copy()), ew.positive]


@pytest.mark.parametrize("take", READERS)
def test_the_rest_of_edgewise_reads_tensors(take):
    x = torch.randn(2, 3, 4).bfloat16()[:, -1]
    found = take(x)
    assert (found.dtype, found.tolist()) == (ew.bfloat16, x.tolist())
    assert take(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


@pytest.mark.parametrize("take", READERS)
def test_the_rest_of_edgewise_drops_no_gradient(take):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ew.TraceError, match="to_torch"):
        take(x)
    with torch.no_grad():
        assert take(x).tolist() == [1, 1]


def test_from_dlpack_without_a_copy():
    x = torch.ones(4, 16, dtype=torch.bfloat16)
    assert np.asarray(ew.from_dlpack(x, copy=False)).ctypes.data == x.data_ptr()
    for view in (x[:, -1], torch.ones(8, dtype=torch.complex64).conj()):
        with pytest.raises(ew.BackendError, match="without a copy"):
            ew.from_dlpack(view, copy=False)


def test_jit_names_to_torch_for_a_method_of_pytorchs():
    with pytest.raises(ew.TraceError, match="to_torch"):
        ew.jit(lambda x: x.max(1))(torch.ones(2, 2))


def test_an_error_names_the_callers_line():
    with pytest.raises(ew.DTypeError) as caught:
        double(torch.ones(1, device="meta"))
    assert caught.value.location.text == 'double(torch.ones(1, device="meta"))'
