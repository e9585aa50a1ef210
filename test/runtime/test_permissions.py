"""A save is refused where `open` would be, and leaves a file open to the same people."""

import errno
import os
import stat
import struct
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise.runtime.files import atomic_write

IS_ROOT = os.geteuid() == 0
USER, TEAM, COLLEAGUE = 54321, 54322, 54323
PROGRAM = ew.trace(np.negative, 1.0)
SAVES = {
    "a.safetensors": lambda path: ew.save(path, np.ones(3)),
    "a.ewx": PROGRAM.save,
    "a.mlir": PROGRAM.save,
}


@pytest.fixture
def folder(tmp_path_factory):
    """One that any user can reach and write in, once all that a save needs has been imported."""
    for name, save in SAVES.items():
        save(tmp_path_factory.mktemp("first") / name)
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o777)
        yield Path(path)


@contextmanager
def as_a_user():
    """Root may write to anything, so it acts as a member of TEAM, whose own group is USER."""
    if not IS_ROOT:
        yield
        return
    group, groups = os.getegid(), os.getgroups()
    os.setgroups([TEAM])
    os.setegid(USER)
    os.seteuid(USER)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def old_file(path, mode, owner=USER, group=TEAM):
    """Without root, the group is the least usual one that this user may give."""
    path.write_text("old")
    other_groups = sorted(set(os.getgroups()) - {path.stat().st_gid})
    os.chown(path, *((owner, group) if IS_ROOT else (-1, max(other_groups, default=-1))))
    path.chmod(mode)
    return path


def permissions(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_gid


@pytest.mark.parametrize("name", SAVES)
def test_a_read_only_file_is_not_replaced(folder, name):
    path = old_file(folder / name, 0o444)
    (folder / "link").symlink_to(path)
    with as_a_user():
        with pytest.raises(PermissionError):
            path.open("w")
        for given in (path, folder / "link"):
            with pytest.raises(ew.EdgewiseError, match=r"cannot write .* denied") as caught:
                SAVES[name](given)
            assert caught.value.errno == errno.EACCES
    assert path.read_text() == "old" and sorted(os.listdir(folder)) == [name, "link"]


def test_a_read_only_manifest_keeps_its_module(folder):
    with as_a_user():
        PROGRAM.save(folder / "a.mlir")
        (folder / "a.json").chmod(0o444)
        before = (folder / "a.mlir").read_text()
        with pytest.raises(OSError, match=r"a\.json"):
            ew.trace(np.exp, 1.0).save(folder / "a.mlir")
    assert (folder / "a.mlir").read_text() == before


@pytest.mark.parametrize("name", SAVES)
def test_a_shared_file_keeps_its_group_and_mode(folder, name):
    path = old_file(folder / name, 0o660, owner=COLLEAGUE)
    before = permissions(path)
    with as_a_user(), path.open() as reader:
        SAVES[name](path)
        assert reader.read() == "old"  # It was replaced, and not written over.
    assert permissions(path) == before and path.read_bytes() != b"old"


def test_the_owner_stays_where_that_is_allowed(folder):
    path = old_file(folder / "a", 0o2750)
    before = path.stat().st_uid, permissions(path)
    ew.save(path, 1)
    assert (path.stat().st_uid, permissions(path)) == before


def test_a_group_that_cannot_be_kept_is_refused(folder, monkeypatch):
    path = old_file(folder / "a", 0o664, group=COLLEAGUE)
    if not IS_ROOT:  # Only root can give a file to a group that its owner is not in.
        real = os.stat

        def in_another_group(name, **options):
            found = real(name, **options)
            is_old = os.path.basename(name) == "a"
            return os.stat_result([*found[:5], COLLEAGUE, *found[6:]]) if is_old else found

        monkeypatch.setattr(os, "stat", in_another_group)
    with as_a_user(), pytest.raises(OSError, match="its group cannot be kept"):
        ew.save(path, 1)
    assert path.read_text() == "old" and os.listdir(folder) == ["a"]


def test_a_mode_that_cannot_be_kept_is_refused(folder, monkeypatch):
    path = old_file(folder / "a", 0o700)
    monkeypatch.setattr(os, "chmod", lambda *_: None)
    with pytest.raises(OSError, match="its mode cannot be kept"):
        ew.save(path, 1)
    assert path.read_text() == "old"


def test_a_new_file_gets_the_group_of_a_shared_folder(folder):
    os.chown(folder, -1, COLLEAGUE if IS_ROOT else max(os.getgroups(), default=-1))
    folder.chmod(0o2777)
    with as_a_user():
        (folder / "plain").touch()
        ew.save(folder / "saved", 1)
    assert permissions(folder / "saved") == permissions(folder / "plain")


def test_an_access_list_is_kept_and_none_is_gained(folder):
    """The list lets COLLEAGUE write and the group do nothing, while the mode says 660."""
    entries = [(1, 6, -1), (2, 6, COLLEAGUE), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    listed, plain = old_file(folder / "listed", 0o660), old_file(folder / "plain", 0o640)

    def attributes():
        names = getattr(os, "listxattr", lambda path: [])
        return [{name: os.getxattr(path, name) for name in names(path)} for path in (listed, plain)]

    with suppress(AttributeError, OSError):  # Not every system has them.
        os.setxattr(listed, "user.note", b"best so far")
        os.setxattr(listed, "system.posix_acl_access", acl)
        os.setxattr(folder, "system.posix_acl_default", acl)
    before = attributes()
    for path in (listed, plain):
        ew.save(path, 1)
    assert attributes() == before


@pytest.mark.parametrize("name", ["loop", "missing/../a", "a/b"])
def test_a_path_that_open_refuses(tmp_path, name):
    (tmp_path / "a").write_text("old")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError) as plain:
        (tmp_path / name).open("w")
    with pytest.raises(OSError) as ours, atomic_write(tmp_path / name):
        pass
    assert ours.value.errno == plain.value.errno and (tmp_path / "a").read_text() == "old"
