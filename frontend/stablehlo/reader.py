"""Makes plain data of an MLIR module: of `main`, and of the functions that it reaches."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jaxlib.mlir import ir as mlir
from jaxlib.mlir.dialects import stablehlo

from edgewise.frontend.stablehlo.constants import array_of, elements_of
from edgewise.frontend.stablehlo.syntax import Block, Module, Node, refusal
from edgewise.ir import dtypes
from edgewise.ir.errors import ParseError
from edgewise.ir.location import Location, line_of, located
from edgewise.ir.ops.rules import within_limits
from edgewise.ir.parser import MAX_NESTING
from edgewise.ir.types import TensorType

MAX_OPS = 250_000
"""With each call counted as its function's ops. A short file can call very many."""

_DTYPES = {
    **{dtypes.SHORT_NAMES[x]: x for x in dtypes.SIGNED | dtypes.FLOAT},
    **{f"ui{8 * x.itemsize}": x for x in dtypes.UNSIGNED},
    **{"i1": dtypes.bool_, "complex<f32>": dtypes.c64, "complex<f64>": dtypes.c128},
}
_RECORDS = [
    *(stablehlo.GatherDimensionNumbers, stablehlo.ScatterDimensionNumbers),
    *(stablehlo.DotDimensionNumbers, stablehlo.ConvDimensionNumbers),
]
_LISTS = (mlir.ArrayAttr, mlir.DenseI64ArrayAttr, mlir.DenseBoolArrayAttr)
_SCALARS = (
    *(mlir.BoolAttr, mlir.IntegerAttr, mlir.FloatAttr),
    *(mlir.StringAttr, mlir.FlatSymbolRefAttr),
)
_ENUM = re.compile(r"#\w+<\w+ (\w+)>")
_CONSTANTS = ("stablehlo.constant", "arith.constant", "chlo.constant")
_REGROUPING = ("stablehlo.tuple", "stablehlo.after_all", "stablehlo.create_token")
_UNREAD = {"backend_config", "composite_attributes", "operand_layouts", "result_layouts"}


def read(module: Any, file: str | None = None) -> Module:
    """`file` names the text that was parsed. Without one, the module was made in this process."""
    functions = {
        op.attributes["sym_name"].value: op
        for op in (x.operation for x in module.body.operations)
        if op.name == "func.func"
    }
    public = [name for name, op in functions.items() if _visibility(op) == "public"]
    if "main" not in functions and len(public) != 1:
        message = f"the module has no function @main, and {len(public)} public ones"
        raise ParseError(message, "call the function that is to run main")
    name = "main" if "main" in functions else public[0]
    main = _Reader(functions, file).function(name, 0).block
    own = module.operation.attributes
    return Module(
        re.sub(r"\W", "_", own["sym_name"].value if "sym_name" in own else name, flags=re.ASCII),
        _argument_names(functions[name].regions[0].blocks[0].arguments, len(main.params)),
        main,
    )


def _visibility(function: Any) -> str:
    attrs = function.attributes
    return attrs["sym_visibility"].value if "sym_visibility" in attrs else "public"


def _argument_names(arguments: Sequence[Any], count: int) -> list[str]:
    """JAX puts them into the locations."""
    names = [x.location.name_str for x in arguments if isinstance(x.location, mlir.NameLoc)]
    is_usable = len(set(names)) == count and all(x.isascii() and x.isidentifier() for x in names)
    return names if is_usable and len(names) == count else [f"arg{i}" for i in range(count)]


def place_of(location: Any, file: str | None) -> Location | None:
    """The innermost line that a location names. Text that gives none has its own, in `file`."""
    if isinstance(location, mlir.FileLineColLoc):
        if file is None:  # A stranger's module is not to choose a file for us to read.
            return line_of(location.filename, location.start_line)
        if location.filename == "-":
            return Location(file, location.start_line, location.start_col)
        return Location(location.filename, location.start_line)
    if isinstance(location, mlir.FusedLoc):
        return next(filter(None, (place_of(x, file) for x in location.locations)), None)
    if isinstance(location, mlir.CallSiteLoc):
        return place_of(location.callee, file)
    return place_of(location.child_loc, file) if isinstance(location, mlir.NameLoc) else None


class _Inlined(NamedTuple):
    """A block, with its measures once the calls in it are replaced by their functions."""

    block: Block
    ops: int
    depth: int


class _Reader:
    def __init__(self, functions: dict[str, Any], file: str | None) -> None:
        self._functions, self._file = functions, file
        self._read: dict[str, _Inlined | None] = {}
        self._path: list[str] = []
        self._values: dict[Any, list[int]] = {}
        self._types: dict[Any, list[TensorType]] = {}
        self._numbers = itertools.count()

    def function(self, name: str, depth: int) -> _Inlined:
        if name not in self._read:
            self._read[name], op = None, self._functions.get(name)
            if op is None or not len(op.regions[0].blocks):
                raise refusal(f"@{name}", "the module lacks its body", "link it in first")
            self._path.append(name)
            with located(place_of(op.location, self._file)):
                self._read[name] = self._block(op.regions[0], f"@{name}", depth)
            self._path.pop()
        if (found := self._read[name]) is None:
            raise refusal(f"@{name}", "it calls itself", "write the recursion as a loop")
        return found

    def _block(self, region: Any, owner: str, depth: int) -> _Inlined:
        _check_limits(owner, 0, depth)
        if len(region.blocks) != 1:
            raise refusal(owner, "a region of it is not one block", "use if, case and while")
        *steps, last = (x.operation for x in region.blocks[0].operations)
        params = self._defined(region.blocks[0].arguments, owner)
        nodes, count, deepest = [], 0, 0
        for op in steps:
            location, name = place_of(op.location, self._file), op.name
            label = name if location else f"{name} in @{self._path[-1]}"
            with located(location):
                if not self._regroups(op):
                    attrs = {} if name in _CONSTANTS else _attributes(op.attributes)
                    inner = [self._block(x, label, depth + 1) for x in op.regions]
                    inner += [self.function(x, depth + 1) for x in _callees(name, attrs)]
                    count += 1 + sum(x.ops for x in inner)
                    deepest = max([deepest, *(1 + x.depth for x in inner)])
                    _check_limits(label, count, depth + deepest)
                    nodes.append(self._node(op, label, attrs, inner, location))
        return _Inlined(Block(params, tuple(nodes), self._used(last.operands)), count, deepest)

    def _node(
        self, op: Any, label: str, attrs: dict[str, Any], inner: list[_Inlined], place: Any
    ) -> Node:
        operands, results = self._used(op.operands), self._defined(op.results, label)
        if op.name in _CONSTANTS:
            attrs["value"] = elements_of(op, *results.values())
            if attrs["value"] is None:
                raise refusal(label, "its elements are elided", "write the module with them")
        return Node(label, operands, results, attrs, tuple(x.block for x in inner), place)

    def _regroups(self, op: Any) -> bool:
        """Follows an op that only builds a tuple or takes one apart."""
        if op.name == "stablehlo.get_tuple_element":
            whole, index = op.operands[0], op.attributes["index"].value
            counts = [len(self._flat(whole.type.get_type(i), op.name)) for i in range(index + 1)]
            self._values[op.result] = self._values[whole][sum(counts[:-1]) : sum(counts)]
        elif op.name in _REGROUPING:
            self._values[op.result] = list(self._used(op.operands))
        else:
            return False
        return True

    def _used(self, values: Iterable[Any]) -> tuple[int, ...]:
        return tuple(number for x in values for number in self._values[x])

    def _defined(self, values: Iterable[Any], owner: str) -> dict[int, TensorType]:
        types: dict[int, TensorType] = {}
        for x in values:
            own = {next(self._numbers): type for type in self._flat(x.type, owner)}
            self._values[x] = list(own)
            types |= own
        return types

    def _flat(self, type: Any, owner: str, depth: int = 0) -> list[TensorType]:
        if type not in self._types:
            found: list[TensorType] = []
            if isinstance(type, mlir.TupleType):
                for i in range(type.num_types):
                    _check_limits(owner, len(found), depth + 1)
                    found += self._flat(type.get_type(i), owner, depth + 1)
            elif not stablehlo.TokenType.isinstance(type):
                found = [_tensor_type(type, owner)]
            self._types[type] = found
        return self._types[type]


def _check_limits(owner: str, ops: int, depth: int) -> None:
    if depth > MAX_NESTING:
        raise refusal(owner, f"it is nested over {MAX_NESTING} deep", "inline some calls")
    if ops > MAX_OPS:
        why = f"with its calls inlined, the module has over {MAX_OPS:,} ops"
        raise refusal(owner, why, "write what repeats as a loop")


def _tensor_type(type: Any, owner: str) -> TensorType:
    if not isinstance(type, mlir.RankedTensorType) or not type.has_static_shape:
        hint = "write the module for fixed sizes"
        raise refusal(owner, f"{type!s:.200} is no tensor of a static shape", hint)
    if (dtype := _DTYPES.get(str(type.element_type))) is None:
        hint = "use i1, integers of 8 to 64 bits, f16, bf16, f32, f64 or complex numbers"
        raise refusal(owner, f"edgewise lacks the element type of {type!s:.200}", hint)
    return TensorType(within_limits(owner, tuple(type.shape)), dtype)


def _callees(name: str, attrs: dict[str, Any]) -> list[str]:
    if name == "stablehlo.custom_call":
        return attrs.get("called_computations", [])
    own = {"func.call": "callee", "stablehlo.composite": "decomposition"}.get(name)
    return [attrs[own]] if own else []


def _attributes(attributes: Any) -> dict[str, Any]:
    """The fields of dimension numbers, and of a custom call's settings, stand among the rest."""
    found: dict[str, Any] = {}
    for name in attributes:
        if name in ("mhlo.backend_config", "mhlo.attributes") or not (
            "." in name or name in _UNREAD
        ):
            value = _plain(attributes[name])
            found |= value if isinstance(value, dict) else {name: value}
    return found


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, _SCALARS):
        return attribute.value
    if isinstance(attribute, _LISTS):
        return tuple(_plain(x) if isinstance(x, mlir.Attribute) else x for x in attribute)
    if isinstance(attribute, mlir.DenseIntElementsAttr):
        return array_of(attribute)
    if isinstance(attribute, mlir.DictAttr):
        return {x.name: _plain(x.attr) for x in attribute}
    for kind in _RECORDS:
        if kind.isinstance(attribute):
            fields = (name for name, x in vars(kind).items() if isinstance(x, property))
            values = {name: getattr(kind(attribute), name) for name in fields}
            return {name: x if isinstance(x, int) else tuple(x) for name, x in values.items()}
    enum = _ENUM.fullmatch(str(attribute))
    return enum and enum[1]
