import errno
import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import edgewise as ew
from edgewise.cli import main
from edgewise.runtime import disk_cache
from edgewise.runtime.disk_cache import DiskCache, key_for


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEWISE_CACHE", "on")
    monkeypatch.setenv("EDGEWISE_CACHE_DIR", str(tmp_path / "my cache"))
    return DiskCache.from_environment()


@pytest.fixture
def was_cached(caplog):
    """Compiles one function anew, checks its result, and tells whether the disk had it."""

    def run():
        caplog.clear()
        with caplog.at_level(logging.INFO, "edgewise"):
            assert ew.jit(lambda x: x.argmax(), backend="xla")(np.array([1, 9, 2])).item() == 1
        return "from the disk cache" in caplog.text

    return run


def test_the_second_compile_is_a_hit_and_the_folder_is_private(cache, was_cached):
    assert [was_cached(), was_cached()] == [False, True]
    assert cache.folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:99] + b"?" + b[99:]]
)
def test_a_damaged_entry_is_rebuilt(cache, was_cached, damage):
    was_cached()
    (entry,) = cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_an_intact_entry_that_xla_refuses_is_rebuilt(cache, was_cached):
    was_cached()
    (entry,) = cache.folder.iterdir()
    cache.store(entry.stem, b"no executable")
    assert [was_cached(), was_cached()] == [False, True]


def test_an_executable_from_the_disk_still_updates_in_place(cache):
    for _ in range(2):
        x = ew.asarray(np.ones(1000, np.float32))
        address = x._buffer.unsafe_buffer_pointer()
        y = ew.jit(lambda x: x + 1, donate_argnames="x", backend="xla")(x)
        assert (y._buffer.unsafe_buffer_pointer(), y.tolist()) == (address, [2] * 1000)
    assert len(cache.entries()) == 1


def test_the_switch(cache, was_cached, monkeypatch):
    monkeypatch.setenv("EDGEWISE_CACHE", "off")
    assert [was_cached(), was_cached()] == [False, False]
    assert not cache.folder.exists()


def test_a_folder_that_others_can_write_is_not_trusted(cache, was_cached):
    was_cached()
    cache.folder.chmod(0o777)
    assert not was_cached()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_only_loses_the_caching(cache, was_cached, monkeypatch, code):
    def fail(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    assert [was_cached(), was_cached()] == [False, False]
    assert list(cache.folder.iterdir()) == []


def test_the_least_recently_used_go_first(tmp_path):
    cache, (a, b, c) = DiskCache(tmp_path / "x", limit=2500), (letter * 64 for letter in "abc")
    for age, key in enumerate([a, b]):
        cache.store(key, bytes(1000))
        os.utime(cache.folder / f"{key}.xla", (age, age))
    assert cache.load(a) == bytes(1000)
    cache.store(c, bytes(1000))
    assert [cache.load(key) is not None for key in (a, b, c)] == [True, False, True]


def test_the_key_holds_the_module_versions_flags_and_processor(monkeypatch):
    keys = {key_for(b"m", "0.10"), key_for(b"n", "0.10"), key_for(b"m", "0.11")}
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX")
    keys.add(key_for(b"m", "0.10"))
    monkeypatch.setattr(disk_cache, "processor", lambda: "another")
    assert len({*keys, key_for(b"m", "0.10")}) == 5


def test_processes_that_write_one_entry_at_once_leave_it_whole(cache):
    script = (
        "import sys; from edgewise.runtime.disk_cache import DiskCache\n"
        "cache = DiskCache.from_environment()\n"
        "for _ in range(40):\n"
        "    cache.store('a' * 64, sys.argv[1].encode() * 100_000)\n"
        "    assert len(set(cache.load('a' * 64))) == 1"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, letter]) for letter in "xyz"]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    assert len(list(cache.folder.iterdir())) == 1


def test_the_command_shows_and_clears_only_entries(cache, was_cached, capsys):
    was_cached()
    (cache.folder / "notes.txt").write_text("mine")
    assert main(["cache"]) == 0
    assert "entries  1" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert "entries  0" in capsys.readouterr().out
    assert [file.name for file in cache.folder.iterdir()] == ["notes.txt"]
