"""Compiles a call whose arguments or results are spread over a mesh of devices."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from edgewise.driver.arguments import Argument
from edgewise.driver.array import DeviceArray, placement
from edgewise.driver.backends import Built, check_runs_on
from edgewise.driver.compile_log import stage
from edgewise.driver.pipeline import Convention, Mesh
from edgewise.driver.runner import Runner
from edgewise.driver.signature import Signature
from edgewise.driver.successors import successors
from edgewise.driver.targets import Target, compile_for, fastest
from edgewise.frontend.core import trees
from edgewise.frontend.core.trees import Structure
from edgewise.ir.core import Function
from edgewise.ir.errors import BackendError, TraceError
from edgewise.passes.transforms.sharding.layouts import whole
from edgewise.runtime import mesh as meshes
from edgewise.runtime.executable import Buffer


def per_leaf(given: Any, structure: Structure, name: str) -> list[Any]:
    """A sharding or None for each leaf. One that stands for a container applies to all in it."""
    return trees.spread_over(structure, given, name, lambda x: not trees.is_container(x))


def per_argument(given: Any, signature: Signature, structure: Structure) -> list[Any]:
    """`per_leaf` for `in_shardings`, which follows the order of the function's parameters."""
    parts = {
        name: part for name, part in signature.arguments(structure) if name not in signature.static
    }
    if not isinstance(given, tuple | list):
        given = [given] * len(parts)
    if len(given) != len(parts):
        raise TraceError(
            f"in_shardings has {len(given)} entries, but the call has ({', '.join(parts)})",
            "give one for each argument that is not static; None leaves an argument as it is",
        )
    places = {name: place for place, name in enumerate(signature.parameters)}
    by_name = dict(
        zip(
            sorted(parts, key=lambda name: places.get(name.partition(".")[0], len(places))),
            given,
            strict=True,
        )
    )
    return [
        x
        for name, part in parts.items()
        for x in per_leaf(by_name[name], part, f"the sharding of {name}")
    ]


def _common_mesh(shardings: Sequence[tuple[str, Any]]) -> Any:
    given = [(name, sharding) for name, sharding in shardings if sharding is not None]
    for name, sharding in given:
        meshes.check_sharding(sharding, name)
        first, mesh = given[0][0], given[0][1].mesh
        if (mesh.axis_names, mesh.devices.tolist()) != (
            sharding.mesh.axis_names,
            sharding.mesh.devices.tolist(),
        ):
            raise BackendError(
                f"{first} is on {mesh}, but {name} is on another mesh, {sharding.mesh}",
                "put them on one mesh, with edgewise.asarray(x, device=sharding)",
            )
    return given[0][1].mesh


class MeshRunner(Runner):
    """Arguments are sharded as `asked` or as they are, results as `wanted` or as they come."""

    def __init__(
        self,
        function: Function,
        target: Target | None,
        arguments: Sequence[Argument],
        donated: Collection[int] = (),
        asked: Sequence[Any] = (),
        wanted: Sequence[Any] = (),
    ) -> None:
        names = [param.name for param in function.params]
        # Hidden arguments and results come last, and are left as they are.
        own = [x.sharding if isinstance(x, DeviceArray) else None for x in arguments]
        own += [None] * (len(names) - len(own))
        asked = [a or b for a, b in itertools.zip_longest(asked, own)]
        wanted = [*wanted, *[None] * (len(function.results) - len(wanted))]
        labels = [f"result {i}" for i in range(len(wanted))]
        mesh = _common_mesh(
            list(zip([*names, *names, *labels], [*own, *asked, *wanted], strict=True))
        )
        params = [
            whole(x) if sharding is None else meshes.layout_of(sharding, x.type, x.name)
            for x, sharding in zip(function.params, asked, strict=True)
        ]
        results = [
            None if sharding is None else meshes.layout_of(sharding, x.type, label)
            for x, sharding, label in zip(function.results, wanted, labels, strict=True)
        ]
        kind = "cpu" if mesh.devices.flat[0].platform == "cpu" else "gpu"
        check_runs_on(target, kind)
        convention = Convention(donated, kind, mesh=Mesh(mesh.devices.shape, params, results))
        module = compile_for(function, target or fastest("xla", kind), convention)
        inputs, outputs = (
            [meshes.sharding_for(mesh, x) for x in side] for side in (params, module.layouts)
        )
        bytecode, typed = (
            module.bytecode(),
            list(zip(module.function.result_types, outputs, strict=True)),
        )
        with stage("XLA"):
            executable = meshes.MeshExecutable(bytecode, mesh, inputs, typed)
        built = Built(executable, module.failures, module.aliases)
        super().__init__(built, None, names, [], donated, successors(function, donated))
        self._results = [
            placement(type, meshes.Sharded(sharding)) for type, sharding in typed[: len(results)]
        ]
        self._inputs = inputs

    def _foreign(self, argument: Any, position: int) -> Buffer:
        if isinstance(argument, DeviceArray):
            return argument._live_buffer(f"argument {self._names[position]}")
        return super()._foreign(argument, position)

    def _copy(self, argument: DeviceArray, position: int) -> Buffer:
        return meshes.put(argument._buffer, self._inputs[position], copy=True)
