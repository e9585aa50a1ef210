"""How each kind of container is opened, and how another of its class is made.

An object is rebuilt from what it stores, as `copy.copy` does it. So no `__init__`, `__post_init__`
or `__setitem__` sees a tracer, or whatever else is put in the place of an array.
"""

import dataclasses
import enum
import functools
import inspect
from collections import ChainMap, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from edgewise.frontend.core import jax_nodes
from edgewise.frontend.core.attributes import is_all_attributes, restore, state_of, store
from edgewise.frontend.core.observer import watching
from edgewise.frontend.core.origins import library_of
from edgewise.frontend.core.statics import Setting, typed
from edgewise.ir.errors import TraceError

Opened: TypeAlias = tuple[type, Any, Collection[Any]]
"""A container's type, its keys or None, and its items."""
Opener = Callable[[Any], Opened]

_STRINGS = frozenset({str})
_PLAIN = (type(None), bool, int, str)


class Keys(tuple[Any, ...]):
    """A dict's keys, when some are not strings: 1, 1.0 and True are different ones."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and typed(tuple(self)) == typed(tuple(other))

    __hash__ = tuple.__hash__


class KeysOfSubclass(Keys):
    """Those of a `defaultdict` or the like, with what it takes to make another of its class."""

    def like(self, node: Any) -> "KeysOfSubclass":
        self._kind, attributes = type(node), getattr(node, "__dict__", {})
        self._factory = node.default_factory if isinstance(node, defaultdict) else None
        self._attributes = None if attributes is node else tuple(attributes.items())
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KeysOfSubclass) and typed((tuple(self), *vars(self).values())) == (
            typed((tuple(other), *vars(other).values()))
        )

    __hash__ = tuple.__hash__

    def holding(self, items: Iterable[Any]) -> Any:
        base: Any = OrderedDict if issubclass(self._kind, OrderedDict) else dict
        node = base.__new__(self._kind)
        for key, item in zip(self, items, strict=True):
            base.__setitem__(node, key, item)
        if self._factory is not None:
            node.default_factory = self._factory
        if self._attributes is None or self._attributes:
            attributes = node if self._attributes is None else dict(self._attributes)
            object.__setattr__(node, "__dict__", attributes)
        return node


class Layout(tuple[Any, ...]):
    """The labels of an object's items, with what it takes to make another of its class."""

    static: Collection[Any] = ()
    """The labels whose items are static, whatever they are."""
    undeclared: Collection[Any] = ()
    """Those whose items are static unless they hold an array."""
    rest = Setting({})
    """The attributes that hold no item."""
    inner: Any = None
    functions: Sequence[Any] = ()
    """The user's own, which open it and make it."""
    can_refill = True

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self) or (self.rest, self.inner) != (other.rest, other.inner):
            return False
        if _STRINGS.issuperset(map(type, self)):
            return tuple.__eq__(self, other)
        return bool(typed(self) == typed(other))

    __hash__ = tuple.__hash__

    def having(self, **details: Any) -> Self:
        vars(self).update(details)
        return self

    def holding(self, kind: Any, items: Iterable[Any]) -> Any:
        return self._make(kind, dict(zip(self, items, strict=True)))

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        raise NotImplementedError

    def refill(self, node: Any, new: Any) -> None:
        """Makes `node` hold what `new` holds."""
        raise NotImplementedError


class Fields(Layout):
    """Of a dataclass, or of a class that is registered to be taken like one."""

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        return store(object.__new__(kind), items)

    def refill(self, node: Any, new: Any) -> None:
        restore(node, state_of(new))


def _by_attributes(kind: type, static: Collection[str] = ()) -> Opener:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    declared = Fields(f.name for f in fields)
    marked = [f.name for f in fields if f.metadata.get("static")]
    declared.static = frozenset([*static, *marked, *jax_nodes.static_fields(kind, declared)])
    names = tuple(declared)
    # `__init__` leaves these to the class.
    defaults = {
        f.name: f.default
        for f in fields
        if not f.init and inspect.getattr_static(kind, f.name, None) is f.default
    }

    def opened(node: Any) -> Opened:
        state = defaults | state_of(node) if defaults else state_of(node)
        if tuple(state) == names:
            return kind, declared, state.values()
        others = [name for name in state if name not in names]
        layout = Fields([*(name for name in names if name in state), *others])
        layout.static, layout.undeclared = declared.static, others
        return kind, layout, [state[name] for name in layout]

    return opened


class _Registered(Layout):
    """Its last item, unless that would be None, is the static value that `flatten` gave."""

    AUX = "static"
    can_refill = False
    is_named: bool

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        aux = items.pop(self.AUX) if self.static else None
        return self.functions[1](aux, items if self.is_named else tuple(items.values()))


def _by_functions(kind: type, flatten: Callable[..., Any], unflatten: Callable[..., Any]) -> Opener:
    def opened(node: Any) -> Opened:
        match flatten(node):
            case [Mapping() as children, aux] if aux is None or _Registered.AUX not in children:
                items = dict(children)
            case [Iterable() as children, aux] if not (
                isinstance(children, Mapping | str) or hasattr(children, "shape")
            ):
                items = dict(enumerate(children))
            case _:
                raise TraceError(
                    f"the flatten function of {kind.__name__} must return (children, static)",
                    'children is a tuple, or a dict without the key "static"; static may be None',
                )
        static = {} if aux is None else {_Registered.AUX: aux}
        layout = _Registered([*items, *static]).having(
            static=tuple(static),
            functions=(flatten, unflatten),
            is_named=isinstance(children, Mapping),
        )
        return kind, layout, [*items.values(), *static.values()]

    return opened


class _ReadOnly(Layout):
    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        return MappingProxyType(items)


class _Chained(Layout):
    """Each item stays in its own map. One that an earlier map hides is left out."""

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        state = self.rest.value
        maps = [{key: items[key] for key in keys} for keys in state["maps"]]
        return store(object.__new__(kind), state | {"maps": maps})

    def refill(self, node: Any, new: Any) -> None:
        """As in any ChainMap, only the first map is written to."""
        first, wanted = node.maps[0], new.maps[0]
        for key in first.keys() - wanted.keys():
            del first[key]
        first.update(wanted)
        restore(node, state_of(new) | {"maps": node.maps})


def _open_chain(node: Any) -> Opened:
    owners = {key: i for i, inner in reversed(list(enumerate(node.maps))) for key in inner}
    maps = [[key for key in inner if owners[key] == i] for i, inner in enumerate(node.maps)]
    layout = _Chained(owners).having(rest=Setting(state_of(node) | {"maps": maps}))
    return type(node), layout, [node.maps[i][key] for key, i in owners.items()]


class _Wrapping(Layout):
    """Of a Mapping that keeps its items in another, as `UserDict` does in `data`."""

    inner: tuple[str, type, Any]
    """The attribute that holds the other, with that one's type and keys."""

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        name, inner, keys = self.inner
        state = self.rest.value | {name: build(inner, keys, items.values())}
        return store(object.__new__(kind), state)

    def refill(self, node: Any, new: Any) -> None:
        name, state = self.inner[0], state_of(new)
        if isinstance(inner := state_of(node)[name], dict):  # Others may hold it too.
            inner.clear()
            inner.update(state[name])
            state[name] = inner
        restore(node, state)


class _Constructed(Layout):
    """Of a Mapping that stores its items in some way of its own. Only its class knows how."""

    can_refill = False

    def _make(self, kind: Any, items: dict[Any, Any]) -> Any:
        try:
            made = store(kind(**items) if _takes_keywords(kind) else kind(items), self.rest.value)
            fault = "" if set(made) == set(self) else "has other keys"
        except Exception as error:
            fault = f"raises {error!r}"
        if fault:
            raise TraceError(
                f"cannot make another {kind.__name__}: {kind.__name__}(items) {fault}",
                "say how with edgewise.tree.register, or pass dict(mapping)",
            )
        return made


def _takes_keywords(kind: type) -> bool:
    """Whether its constructor takes nothing by position."""
    parameters = inspect.signature(kind).parameters.values()
    return all(p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters)


def _holds_any(x: Any, ids: Collection[int]) -> bool:
    opener = built_in_opener(type(x))
    return id(x) in ids or bool(opener and any(_holds_any(y, ids) for y in opener(x)[2]))


def _open_mapping(node: Any) -> Opened:
    kind, keys, state = type(node), set(node), state_of(node)
    if keys and state.keys() == keys:  # Its items are its attributes.
        return kind, Fields(state), state.values()
    stores = [name for name, x in state.items() if isinstance(x, Mapping) and x.keys() == keys]
    if len(stores) > 1:
        stores = [x for x in stores if all(state[x][key] is node[key] for key in keys)]
    if stores and is_all_attributes(kind) and (opened := open_node(state.pop(stores[0]))):
        inner, labels, items = opened
        # An attribute that repeats an item would go stale.
        if not _holds_any(state, {id(x) for x in items if type(x) not in _PLAIN}):
            layout = _Wrapping(labels).having(inner=(stores[0], inner, labels), rest=Setting(state))
            return kind, layout, items
    plain = {name: x for name, x in state.items() if type(x) in (bool, str) and name not in keys}
    found = dict(node)
    return kind, _Constructed(found).having(rest=Setting(plain)), found.values()


def _open_read_only(node: Any) -> Opened:
    items = dict(node)
    return MappingProxyType, _ReadOnly(items), items.values()


def _open_dict(node: Any) -> Opened:
    keys = (tuple if _STRINGS.issuperset(map(type, node)) else Keys)(node)
    return type(node), keys, node.values()


def _open_dict_subclass(node: Any) -> Opened:
    base: Any = OrderedDict if isinstance(node, OrderedDict) else dict
    return dict, KeysOfSubclass(base.keys(node)).like(node), base.values(node)


def _open_sequence(node: Any) -> Opened:
    return type(node), None, node


def _open_slice(node: Any) -> Opened:
    return slice, None, (node.start, node.stop, node.step)


_BUILT_IN: dict[type, Opener] = {
    **dict.fromkeys([tuple, list], _open_sequence),
    **dict.fromkeys([dict, OrderedDict], _open_dict),
    slice: _open_slice,
}
_registered: dict[type, Opener] = {}
_for_each_class: Callable[..., Any] = functools.lru_cache(maxsize=1024)


@_for_each_class
def built_in_opener(kind: type) -> Opener | None:
    """For Python's own containers, and for their subclasses."""
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _open_sequence
    return _BUILT_IN.get(kind, _open_dict_subclass if issubclass(kind, dict) else None)


def _object_opener(kind: type) -> Opener | None:
    is_ours = any(library_of(x) == "edgewise" for x in kind.__mro__)
    if is_ours or issubclass(kind, enum.Enum) or hasattr(kind, "__array__"):
        return None
    if dataclasses.is_dataclass(kind):
        return _by_attributes(kind) if is_all_attributes(kind) else None
    if issubclass(kind, ChainMap):
        return _open_chain
    if not issubclass(kind, Mapping):
        return None
    # Such as what `np.load` gives, which holds a file.
    is_view = kind is MappingProxyType or library_of(kind) in ("numpy", "os", "shelve")
    return _open_read_only if is_view else _open_mapping


def _jax_opener(kind: type) -> Opener | None:
    functions = jax_nodes.functions_for(kind)
    return functions and _by_functions(kind, *functions)


@_for_each_class
def opener_of(kind: type) -> Opener | None:
    """None for a leaf's class."""
    if kind not in _registered and (found := built_in_opener(kind)):
        return found
    if (opener := _registered.get(kind) or _object_opener(kind) or _jax_opener(kind)) is None:
        return None

    def watched(node: Any) -> Opened:
        watching.observer.opens(node)
        return opener(node)

    return watched


def open_node(node: Any) -> Opened | None:
    opener = opener_of(type(node))
    return opener(node) if opener else None


def build(kind: Any, keys: Any, items: Iterable[Any]) -> Any:
    """The container that opens into these."""
    if keys is None:
        return kind(items) if kind is tuple or kind is list else kind(*items)
    if type(keys) is KeysOfSubclass:
        return keys.holding(items)
    if isinstance(keys, Layout):
        return keys.holding(kind, items)
    return kind(zip(keys, items, strict=True))


def register_attributes(kind: type, static: Collection[str]) -> None:
    _register(kind, _by_attributes(kind, static))


def register_functions(
    kind: type, flatten: Callable[..., Any], unflatten: Callable[..., Any]
) -> None:
    _register(kind, _by_functions(kind, flatten, unflatten))


def _register(kind: type, opener: Opener) -> None:
    _registered[kind] = opener
    opener_of.cache_clear()
