"""Products of matrices, and what XLA asks of cuBLAS and cuDNN. Sums are exact, then rounded."""

import re
import string

import numpy as np
from gpu import elementwise
from gpu.hlo import numbers


def _wide(a):
    return a if a.dtype.kind in "biu" else elementwise.wide(a)


def padded(a, filler, padding):
    """`padding` has what goes before, after and between the elements of each axis."""
    for axis, (before, after, between) in enumerate(padding):
        a = np.moveaxis(a, axis, 0)
        places = before + np.arange(len(a)) * (between + 1)
        size = before + after + len(a) + max(len(a) - 1, 0) * between
        result = np.full((size, *a.shape[1:]), filler, a.dtype)
        kept = (places >= 0) & (places < size)
        result[places[kept]] = a[kept]
        a = np.moveaxis(result, 0, axis)
    return a


def _contract(a, b, batch, summed):
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in (*zip(*batch, strict=True), *zip(*summed, strict=True)):
        right[j] = left[i]
    result = [left[i] for i in batch[0]] + [x for x in left + right if (x in left) != (x in right)]
    return np.einsum(f"{''.join(left)},{''.join(right)}->{''.join(result)}", _wide(a), _wide(b))


def _assert_full_precision(x, precisions):
    is_single = x.operands[0].shape.dtype in (np.float32, np.complex64)
    assert not is_single or "highest" in precisions.lower(), f"{x.name} may round to TF32"


def dot(x, a, b):
    _assert_full_precision(x, x.attrs.get("operand_precision", ""))
    batch, summed = (
        [x.numbers(f"{side}_{kind}_dims") for side in ("lhs", "rhs")]
        for kind in ("batch", "contracting")
    )
    return np.asarray(_contract(a, b, batch, summed)).astype(x.shape.dtype)


def _gemm(x, a, b, *addends):
    config = x.config("gemm_backend_config")
    _assert_full_precision(x, str(config["precision_config"]))
    assert config["epilogue"] == "DEFAULT", (
        f"{x.name} leaves {config['epilogue']} to cuBLAS, which does not say what NaN gives"
    )
    axes = config["dot_dimension_numbers"]
    batch, summed = (
        [list(map(int, axes[f"{side}_{kind}_dimensions"])) for side in ("lhs", "rhs")]
        for kind in ("batch", "contracting")
    )
    product = _contract(a, b, batch, summed)
    scale = complex(config["alpha_real"], config["alpha_imag"])
    is_plain = scale == 1 and not addends
    assert is_plain or product.dtype.kind == "c", f"{x.name} goes on before it rounds the product"
    product = (product if scale == 1 else product * scale).reshape(x.shape.dims)
    return product + config["beta"] * addends[0] if addends else product


class _Convolution:
    """The forward one, between input [batch, ..., in], kernel [..., in, out] and output."""

    def __init__(self, x, shapes):
        labels = re.split("_|->", x.attrs["dim_labels"])
        spatial = string.digits[: len(labels[0]) - 2]
        wanted = f"b{spatial}f", f"{spatial}io", f"b{spatial}f"
        self.orders = [list(map(own.index, to)) for own, to in zip(labels, wanted, strict=True)]
        self.dims = [[s.dims[a] for a in o] for s, o in zip(shapes, self.orders, strict=True)]
        self.groups = int(x.attrs.get("feature_group_count", 1))
        self._window = dict(part.split("=") for part in x.attrs["window"].strip("{}").split())
        assert "lhs_dilate" not in self._window and "batch_group_count" not in x.attrs

    def _field(self, name, axis, default):
        found = self._window.get(name)
        return numbers(found.split("x")[axis])[0] if found else default

    def taps(self):
        """Each tap of the kernel, and the input positions that it reads. -1 is padding."""
        for tap in np.ndindex(*self.dims[1][:-2]):
            read = []
            for a, t in enumerate(tap):
                t = self.dims[1][a] - 1 - t if self._field("rhs_reversal", a, 0) else t
                at = np.arange(self.dims[2][a + 1]) * self._field("stride", a, 1)
                at += t * self._field("rhs_dilate", a, 1) - self._field("pad", a, 0)
                read.append(np.where((at >= 0) & (at < self.dims[0][a + 1]), at, -1))
            yield tap, (slice(None), *np.ix_(*read))

    def solve(self, arrays):
        """The one of input, kernel and output that is None: itself, or its gradient."""
        (unknown,) = (i for i, a in enumerate(arrays) if a is None)
        x, kernel, y = (
            np.zeros(dims) if a is None else _wide(a).transpose(order)
            for a, dims, order in zip(arrays, self.dims, self.orders, strict=True)
        )
        x = padded(x, 0, [(0, 0, 0), *[(0, 1, 0)] * (x.ndim - 2)])
        x, kernel, y = (a.reshape(*a.shape[:-1], self.groups, -1) for a in (x, kernel, y))
        for tap, read in self.taps():
            if unknown == 0:
                np.add.at(x, read, np.einsum("...go,igo->...gi", y, kernel[tap]))
            elif unknown == 1:
                rows = (a.reshape(-1, *a.shape[-2:]) for a in (x[read], y))
                kernel[tap] = np.einsum("ngi,ngo->igo", *rows)
            else:
                y += np.einsum("...gi,igo->...go", x[read], kernel[tap])
        found = [x[:, *[slice(-1)] * (x.ndim - 3)], kernel, y][unknown]
        return found.reshape(self.dims[unknown]).transpose(np.argsort(self.orders[unknown]))


_CONVOLUTIONS = {
    "__cudnn$convForward": (0, 1, None),
    "__cudnn$convBackwardInput": (None, 1, 0),
    "__cudnn$convBackwardFilter": (0, None, 1),
}
"""Which operands are the forward convolution's input, kernel and output."""


def call(x, *operands):
    target = x.attrs["custom_call_target"].strip('"')
    if target.startswith("__cublas"):
        result = _gemm(x, *operands)
    else:
        assert target in _CONVOLUTIONS, f"{x.name} calls {target}, whose answer is not ours"
        assert operands[0].dtype.kind not in "iu", f"{x.name} gives cuDNN integers"
        _assert_full_precision(x, x.attrs.get("operand_precision", ""))
        roles = _CONVOLUTIONS[target]
        shapes = [x.shape if i is None else x.operands[i].shape for i in roles]
        result = _Convolution(x, shapes).solve([None if i is None else operands[i] for i in roles])
    result = result.astype(x.shape.dtype)
    return (result, None) if len(x.shapes) > 1 else result
