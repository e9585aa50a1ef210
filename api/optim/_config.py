"""An optimizer's settings as JSON, and back. A config names no class but our own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from edgewise.frontend.core import trees
from edgewise.ir.errors import ParseError, TraceError
from edgewise.optim._loss_scale import DynamicScale
from edgewise.optim._schedules import BUILT_IN, schedule_from_json
from edgewise.optim._settings import from_json, to_json

_NESTED = ("learning_rate", "weight_decay", "frozen")
_PAIRS = "pairs of key and value"
"""The one key of a dict whose own keys JSON would change, or that would pass for a schedule."""


def setting_to_json(owner: str, name: str, setting: Any) -> Any:
    if isinstance(setting, DynamicScale):
        return {key: to_json(owner, key, x) for key, x in vars(setting).items()}
    return _groups_to_json(owner, name, name, setting)


def _groups_to_json(owner: str, name: str, path: str, setting: Any) -> Any:
    if type(setting) in BUILT_IN.values():
        return {"schedule": type(setting).__name__, **setting.get_config()}
    if name not in _NESTED or (name == "learning_rate" and callable(setting)):
        return to_json(owner, path, setting)
    if (opened := trees.one_level(setting)) is None:
        # One that was mapped from the parameters has their functions too, which are never read.
        return None if trees.is_setting(setting) else to_json(owner, path, setting)
    structure, parts = opened
    items = {
        key: _groups_to_json(owner, name, f"{path}.{key}", x)
        for key, x in parts.items()
        if structure and not trees.holds_static(structure[1], key, x)
    }
    if not isinstance(setting, Mapping) and list(items) == list(range(len(items))):
        return list(items.values())
    if all(type(key) is str for key in items) and _PAIRS not in items and not _is_schedule(items):
        return items
    return {_PAIRS: [[_key_to_json(owner, path, key), x] for key, x in items.items()]}


def _is_schedule(config: Mapping[str, Any]) -> bool:
    return not config or isinstance(config.get("schedule"), str)


def _key_to_json(owner: str, path: str, key: Any) -> Any:
    if isinstance(key, tuple):
        return [_key_to_json(owner, path, x) for x in key]
    if key is None or isinstance(key, str | int | float):
        return key
    raise TraceError(
        f"{owner}'s {path} has the key {key!r}, which JSON cannot hold",
        "use strings, numbers or tuples of them as keys",
    )


def setting_from_json(name: str, config: Any) -> Any:
    if name == "loss_scale" and isinstance(config, Mapping):
        return from_json(DynamicScale, config)
    return _groups_from_json(config) if name in _NESTED else config


def _groups_from_json(config: Any) -> Any:
    if isinstance(config, list):
        return list(map(_groups_from_json, config))
    if not isinstance(config, dict):
        return config
    if _is_schedule(config):
        return schedule_from_json(config)
    if _PAIRS in config:
        try:
            config = {_key_from_json(key): x for key, x in config[_PAIRS]}
        except (TypeError, ValueError):
            raise ParseError(
                f"a config cannot have {config!r:.200}", "pass what get_config returned"
            ) from None
    return {key: _groups_from_json(x) for key, x in config.items()}


def _key_from_json(key: Any) -> Any:
    return tuple(map(_key_from_json, key)) if isinstance(key, list) else key
