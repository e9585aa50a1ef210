"""A program that was written against a release keeps working."""

import pytest
from promises.interface import broken, current, keeps, promised


def test_nothing_public_is_removed_or_changed():
    assert broken(promised(), current()) == []


def test_whatever_is_public_was_made_so_on_purpose():
    old = promised()
    new = [name for name, words in current().items() if old.get(name) != words]
    assert new == [], "to promise these, run: uv run python test/promises/interface.py"


@pytest.mark.parametrize(
    "new, is_kept",
    [
        ("x axis=None * keepdims=False", True),
        ("x axis=None out=None * where=True keepdims=False", True),
        ("x axis=-1 * keepdims=False", False),
        ("a axis=None * keepdims=False", False),
        ("x/ axis=None * keepdims=False", False),
        ("x out=None axis=None * keepdims=False", False),
        ("x * axis=None keepdims=False", False),
        ("x axis=None", False),
        ("x axis=None * keepdims=False dtype", False),
    ],
)
def test_only_optional_additions_keep_a_signature(new, is_kept):
    assert keeps(["x", "axis=None", "*", "keepdims=False"], new.split()) == is_kept
