"""Arrays that hold data, and how users' data becomes one."""

import functools
import weakref
from typing import Any

import numpy as np

from edgewise.driver import array_writes
from edgewise.frontend.core import trees
from edgewise.frontend.core.array import (
    Array,
    ArrayLike,
    UnmetRequest,
    add_in_place_operators,
    is_operand,
)
from edgewise.frontend.core.host import host_array, refuse_jax_tracer
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.sharing import is_basic
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy import creation
from edgewise.frontend.numpy.creation import astype, check_device
from edgewise.frontend.numpy.elementwise import arithmetic
from edgewise.ir import builder, dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.errors import BackendError, DTypeError, ShapeError
from edgewise.ir.imports import if_imported, uninterrupted
from edgewise.ir.types import TensorType
from edgewise.runtime import devices, forks
from edgewise.runtime.devices import CPU, Device
from edgewise.runtime.executable import Buffer
from edgewise.runtime.memory import Lease, at_address


class Placement:
    """A type on a device. Equal ones are mostly one object, which makes a quick cache key."""

    __slots__ = ("__weakref__", "device", "type")

    def __init__(self, type: TensorType, device: Any) -> None:
        """`device` is a Device, or a `Sharded` for an array that spans a mesh."""
        self.type, self.device = type, device


_placements: weakref.WeakValueDictionary[Any, Placement] = weakref.WeakValueDictionary()


def placement(type: TensorType, device: Any) -> Placement:
    return _placements.get((type, device)) or _placements.setdefault(
        (type, device), Placement(type, device)
    )


SHARED = Lease(None, 0, None)
"""Marks a buffer that another library also holds: it is never donated or reused."""


_DLPACK_CPU = (1, 0)

SMALLEST_NOT_COPIED = 2**14
"""A smaller result is copied, and so owns its memory as NumPy's own would."""


class ExchangeError(BackendError, BufferError):
    """What the standard wants to be a BufferError: data that DLPack cannot hand over."""


def _in_place(name: str) -> Any:
    def method(self: "DeviceArray", other: Any) -> Any:
        if not is_operand(other):
            return NotImplemented
        array_writes.write(self, lambda old: array_writes.update(old, f"__i{name}__", other))
        return self

    return method


class DeviceArray(Array):
    """An Array with data. Its buffer is None once it has been donated."""

    __slots__ = ("__weakref__", "_buffer", "_lease", "_parents", "_placement", "_watch")
    _watch: Any
    """In a donated one, what fills it again if the call's results are dropped by an interrupt."""

    def __init__(self, buffer: Buffer, where: Placement, lease: Lease | None = None) -> None:
        self._buffer, self._placement, self._lease = buffer, where, lease

    @property
    def _type(self) -> TensorType:  # type: ignore[override]
        return self._placement.type

    @property
    def device(self) -> str:
        return str(self._placement.device)

    @property
    def sharding(self) -> Any:
        """JAX's NamedSharding for an array that spans a mesh, and else None."""
        return getattr(self._placement.device, "sharding", None)

    def _live_buffer(self, name: str = "this array") -> Buffer:
        if self._buffer is None:
            raise BackendError(
                f"{name}, {self._type}, was donated to an earlier call and holds no data",
                "use the array that the call returned, or leave it out of donate_argnames",
            )
        return self._buffer

    def _share(self) -> Buffer:
        """The buffer, for another library to keep."""
        if self._lease is not None:
            self._lease.cancel()
        self._lease = SHARED
        return self._live_buffer()

    def block_until_ready(self) -> Array:
        """Waits until the data has been computed."""
        buffer = self._buffer
        try:
            if type(buffer) is not np.ndarray:
                if forks.lost_xla and not (self._placement.device == CPU and buffer.is_ready()):
                    raise forks.refusal()
                buffer.block_until_ready()
        except AttributeError:
            self._live_buffer()
        except BackendError:
            raise
        except RuntimeError as error:
            raise _xla().explain(error) from None
        return self

    def _take(self, other: "DeviceArray") -> None:
        self._buffer, self._lease, self._placement = other._buffer, other._lease, other._placement

    def _into_numpy(self) -> Any:
        """For a result that nothing else refers to: a writable array, or a scalar."""
        self.block_until_ready()
        buffer, type = self._buffer, self._type
        if isinstance(buffer, np.ndarray):
            array = buffer if buffer.flags.owndata and buffer.flags.writeable else buffer.copy()
        elif type.nbytes < SMALLEST_NOT_COPIED or self._placement.device.kind != "cpu":
            array = np.array(buffer)
        else:
            bytes_ = at_address(buffer.unsafe_buffer_pointer(), type.nbytes, self)
            array = bytes_.view(type.dtype).reshape(type.static_shape)
        return array if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        watching.observer.read(self)
        return np.array(self._on_host(), dtype, copy=copy)

    def _on_host(self) -> np.ndarray:
        self.block_until_ready()
        if self.sharding is not None and not self.sharding.is_fully_addressable:
            _meshes().check_readable(self._buffer, self._type)
        view = np.asarray(self._buffer)
        view.flags.writeable = False
        return view if self._lease in (None, SHARED) else self._lease.held_by(view)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        watching.observer.read(self)
        if self.sharding is not None:
            raise ExchangeError("DLPack cannot hold a sharded Array", "use np.asarray")
        if stream is not None and self.device.startswith("cpu"):
            raise UnmetRequest("an Array on a CPU has no stream", "pass stream=None")
        if dl_device is not None and tuple(dl_device) != tuple(self.__dlpack_device__()):
            if tuple(dl_device) != _DLPACK_CPU or copy is False:
                message = f"cannot hand an Array on {self.device} to DLPack's device {dl_device}"
                raise ExchangeError(message, "move it first, with to_device")
            return asarray(self, device="cpu").__dlpack__(max_version=max_version)  # type: ignore[attr-defined]
        if copy:
            return self.__copy__().__dlpack__(stream=stream, max_version=max_version)  # type: ignore[attr-defined]
        if type(self._buffer) is np.ndarray:  # NumPy's export would let the taker write to it.
            self._buffer = _xla().put(self._buffer, self._placement.device)
        self.block_until_ready()  # If its call failed, this says why.
        return self._share().__dlpack__(stream=stream, max_version=max_version)

    def __dlpack_device__(self) -> Any:
        return self._live_buffer().__dlpack_device__()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ShapeError(f"{self._type} is not a single number", "index it, or use any or all")
        return np.asarray(self).item()

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else arithmetic.round(self, digits)

    def __index__(self) -> int:
        if self.ndim or self.dtype not in dtypes.INTEGER:
            raise DTypeError(f"{self._type} is not an integer scalar", "index it, or convert it")
        return int(self.item())

    def __getitem__(self, index: Any) -> Array:
        if context.builder is not None:
            return super().__getitem__(index)
        found = super().__getitem__(array_writes.as_data(self, index))
        if found.ndim and is_basic(index, found):
            array_writes.link(found, self, index)
        return found

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        index = array_writes.as_data(self, index)
        array_writes.write(self, lambda old: array_writes.assignment(old, index, values))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" and isinstance(inputs[0], DeviceArray):  # NumPy's ignores read-only.
            return array_writes.write(
                inputs[0], lambda old: array_writes.ufunc_at(old, ufunc, *inputs[1:])
            )
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def __repr__(self) -> str:
        if self._buffer is None:
            return f"Array(<donated>, {self._type})"
        body = np.array2string(np.asarray(self), separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if self.size == 0 or "..." in body else ""
        where = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"Array({body}{shape}, dtype={self.dtype}{where})"

    def __str__(self) -> str:
        return repr(self) if self._buffer is None else str(np.asarray(self))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __reduce__(self) -> Any:
        return asarray, (np.asarray(self),)

    def __copy__(self, memo: Any = None) -> Array:
        """A copy has memory of its own, so it outlives the donation of its original."""
        return asarray(np.asarray(self), device=self.sharding or self.device)

    __deepcopy__ = __copy__

    def _unsupported(self, gap: Exception, function: Any, args: Any, kwargs: Any) -> Any:
        """Data that exists can go to NumPy itself."""
        leaves, structure = trees.flatten((args, kwargs))
        if any(isinstance(leaf, Tracer) for leaf in leaves):
            return super()._unsupported(gap, function, args, kwargs)
        host = [np.asarray(leaf) if isinstance(leaf, Array) else leaf for leaf in leaves]
        args, kwargs = trees.unflatten(structure, host)
        return function(*args, **kwargs)


add_in_place_operators(DeviceArray, _in_place)


@functools.cache
def _xla() -> Any:
    with uninterrupted():
        from edgewise.runtime import xla

    return xla


def _meshes() -> Any:
    from edgewise.runtime import mesh

    return mesh


def is_jax_array(x: Any) -> bool:
    return (jax := if_imported("jax")) is not None and isinstance(x, jax.Array)


def from_jax(x: Any, name: str) -> DeviceArray:
    """Shares the buffer."""
    refuse_jax_tracer(x, name)
    if x.is_deleted():
        raise BackendError(f"{name} is a deleted jax.Array", "pass one that was not donated")
    type = TensorType(x.shape, dtypes.as_dtype(x.dtype))
    if len(found := x.devices()) == 1:
        return DeviceArray(x, placement(type, devices.device_of(*found)), SHARED)
    _meshes().check_sharding(x.sharding, name)
    return DeviceArray(x, placement(type, _meshes().Sharded(x.sharding)), SHARED)


def whole_on_host(x: Any) -> Any:
    """Gathers an Array from its devices, in other processes too. Anything else stays as it is."""
    if not isinstance(x, DeviceArray):
        return x
    watching.observer.read(x)
    buffer = x._live_buffer()
    return buffer if isinstance(buffer, np.ndarray) else _meshes().gathered(buffer)


def to_device(array: np.ndarray, device: Device) -> DeviceArray:
    where = placement(TensorType(array.shape, array.dtype), device)
    if forks.lost_xla and device == CPU:
        # A Pool waits for ever if a worker cannot unpickle its task, so this must not raise.
        return DeviceArray(np.array(array, order="C"), where)
    return DeviceArray(_xla().put(array, device), where)


def _to_mesh(x: DeviceArray | np.ndarray, sharding: Any) -> DeviceArray:
    type, meshes = TensorType(x.shape, x.dtype), _meshes()
    meshes.layout_of(sharding, type, "x")
    buffer = meshes.put(x._live_buffer() if isinstance(x, DeviceArray) else x, sharding, copy=True)
    return DeviceArray(buffer, placement(type, meshes.Sharded(sharding)))


def asarray(
    x: ArrayLike, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    """`x` as an Array on a device, or on a mesh if `device` is a JAX NamedSharding.

    Data from NumPy is copied, so it may change afterwards. `copy=True` copies an Array too, and
    with `copy=False` the need for a copy is an error.
    """
    if copy is None:
        return _as_array(x, dtype, device)
    x = from_jax(x, "x") if is_jax_array(x) else x
    result = _as_array(x, dtype, device)
    is_same = result is x or (isinstance(x, Tracer) and x.dtype == result.dtype)
    if not copy and not is_same:
        raise UnmetRequest("asarray needs a copy for this", "leave out copy=False")
    return creation.copy(result) if copy and is_same else result


def _as_array(x: ArrayLike, dtype: Any, device: Any) -> Array:
    if context.builder is not None:
        check_device(device)
        return astype(x, dtype) if dtype is not None else MutableTracer(value(x))
    if isinstance(x, Tracer):
        raise builder.escaped(x._value)
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if is_jax_array(x):
        x = from_jax(x, "x")
    if hasattr(device, "device_set"):
        x, device = _to_mesh(x if isinstance(x, DeviceArray) else _read(x, dtype), device), None
    target = None if device is None else devices.parse_device(device)
    if not isinstance(x, DeviceArray) or target not in (None, x._placement.device):
        x = to_device(_read(x, dtype), target or devices.default_device())
    return x if dtype is None or dtype == x.dtype else astype(x, dtype)


asarray.__module__ = "edgewise"  # Pickles hold this name, so it has to be the public one.


def _read(x: Any, dtype: dtypes.DType | None) -> np.ndarray:
    """The data on the host, already in `dtype` where that is exact or NumPy's meaning is ours."""
    array = host_array(x, "x")
    if dtype is None or array.dtype == dtype or array.dtype in dtypes.COMPLEX:
        return array
    is_python = isinstance(x, int | list | tuple)
    if (
        is_python
        and dtype in dtypes.INTEGER
        and all(type(n) in (int, bool) for n in trees.flatten(x)[0])
    ):
        try:
            return np.array(x, dtype)
        except OverflowError as error:
            raise DTypeError(str(error), "use a wider type") from None
    with np.errstate(all="ignore"):
        return np.asarray(ops.convert.reference_rule(array, dtype=dtype))
