"""A kill or a full disk during a write loses nothing, and leaves no litter that grows."""

import errno
import itertools
import os
import signal
import stat
import threading

import pytest
from workloads import in_child

from edgewise.runtime import files
from edgewise.runtime.files import atomic_write, atomic_writes

WRITERS = """
    import os, resource, signal, sys, traceback
    from pathlib import Path
    import numpy as np
    import edgewise as ew
    import edgewise.lowering.stablehlo.portable
    from edgewise.cli import main
    from edgewise.runtime.disk_cache import DiskCache

    def program(x):
        return ew.trace(lambda y: y + x, x)

    def command(name, x, output):
        np.save("../x.npy", x[:1])
        Path("../f.ewir").write_text(str(ew.trace(lambda y: y * x, x[:1])))
        inputs = ["../x.npy", "--backend", "reference"] if name == "run" else []
        return lambda: main([name, "../f.ewir", *inputs, "-o", output])

    writers = {
        "checkpoint": lambda x: lambda: ew.save("old", x),
        "ewx": lambda x: lambda: program(x).save("old.ewx"),
        "mlir": lambda x: lambda: program(x).save("old.mlir"),
        "export": lambda x: command("export", x, "old.ewx"),
        "npz": lambda x: command("run", x, "old.npz"),
        "npy": lambda x: command("run", x, "old.npy"),
        "cache": lambda x: lambda: DiskCache(Path("."), 2**30).store("a" * 64, x.tobytes()),
    }

    def stopped(write, on_excess):
        '''The exit status of a process that can write no file past 4 KiB.'''
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        signal.signal(signal.SIGXFSZ, on_excess)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        try:
            os._exit(write() or 0)
        except BaseException as error:
            os._exit(1 if isinstance(error, ew.EdgewiseError | OSError) else 99)

    def contents():
        return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}

    for name, writer in writers.items():
        os.mkdir(name, 0o700)
        os.chdir(name)
        writer(np.arange(2.0))()
        old, write = contents(), writer(np.arange(2000.0))
        full = stopped(write, signal.SIG_IGN), contents() == old
        kills = {stopped(write, signal.SIG_DFL) for _ in range(3)}
        kept, litter = old.items() <= contents().items(), len(contents()) - len(old)
        write()
        is_clean = contents().keys() == old.keys() and contents() != old
        print(name, *full, *kills, kept, litter <= len(old), is_clean, flush=True)
        os.chdir("..")
"""


def test_every_writer_under_a_full_disk_and_a_kill(tmp_path):
    """At the limit on file size the kernel refuses the write, or kills the writer."""
    done = in_child(WRITERS, cwd=tmp_path)
    statuses = dict.fromkeys(["checkpoint", "ewx", "mlir", "export", "npz", "npy"], 1) | {
        "cache": 0
    }
    assert done.stdout.splitlines() == [
        f"{name} {status} True {-signal.SIGXFSZ} True True True"
        for name, status in statuses.items()
    ], done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("failing", [0, 1])
def test_files_that_belong_together_change_together(tmp_path, monkeypatch, failing):
    paths, syncs = [tmp_path / "a", tmp_path / "b"], itertools.count()
    for path in paths:
        path.write_text("old")

    def sync(_):
        if next(syncs) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"), atomic_writes(*paths) as drafts:
        for draft in drafts:
            draft.write(b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_a_draft_that_is_being_written_is_left_alone(tmp_path):
    with atomic_write(tmp_path / "slow") as slow:
        slow.write(b"slow")
        with atomic_write(tmp_path / "quick") as quick:
            quick.write(b"quick")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "slow": "slow",
        "quick": "quick",
    }


def test_another_hosts_draft_is_left_for_a_day(tmp_path):
    recent, old = (tmp_path / f".edgewise-elsewhere-{name}.partial" for name in "ab")
    mine = tmp_path / ".notes.partial"
    for path in (recent, old, mine):
        path.mkdir()
        (path / "draft").touch()
    for path in (old, mine):
        os.utime(path, (0, 0))
    files.remove_abandoned_drafts(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, mine}


def test_a_link_and_the_permissions_stay(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_new_file_gets_the_mode_that_open_would_give(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    with atomic_write(tmp_path / "atomic"):
        pass
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_umask_for_files_leaves_the_drafts_folder_open_to_its_owner(tmp_path):
    before = os.umask(0o177)
    try:
        with atomic_write(tmp_path / "private") as file:
            assert stat.S_IMODE(os.stat(os.path.dirname(file.name)).st_mode) == 0o700
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def test_the_name_of_a_folder_makes_no_file(tmp_path):
    with pytest.raises(OSError), atomic_write(f"{tmp_path}/new/"):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    with atomic_write(pipe) as file:
        file.write(b"through")
    reader.join(60)
    assert (received, pipe.is_fifo()) == ([b"through"], True)
