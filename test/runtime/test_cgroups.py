"""The check for room, on files laid out as Linux has them in a container."""

import math

import numpy as np
import pytest

import edgewise as ew
from edgewise.runtime import cgroups, memory

MB = 2**20


@pytest.fixture
def limits(tmp_path):
    def lay_out(groups, mounts, files, swap=0):
        mount = str(tmp_path / "the groups").replace(" ", "\\040")
        texts = {
            "proc/self/cgroup": groups,
            "proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/a rw\n" + mounts.format(mount),
            "proc/meminfo": f"MemFree:  9 kB\nSwapFree:   {swap * 1024} kB\n",
        } | {f"the groups/{name}": x for name, x in files.items()}
        for name, x in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{x * MB}\n" if isinstance(x, int) else x)
        return cgroups.Limits(tmp_path / "proc")

    return lay_out


V2 = "0::/pod/app\n", "2 1 0:9 / {} rw shared:4 - cgroup2 cgroup2 rw\n"
POD = {
    "pod/memory.max": 100,
    "pod/memory.current": 95,
    "pod/memory.stat": f"file {50 * MB}\nshmem {20 * MB}\nactive_file {10 * MB}\n"
    f"inactive_file {20 * MB}\n",
    "pod/app/memory.max": "max\n",
}
V1 = "4:memory:/docker/1\n0::/\n", "2 1 0:9 /docker/1 {} rw - cgroup cgroup rw,memory\n"
DOCKER = {
    "memory.limit_in_bytes": 100,
    "memory.usage_in_bytes": 95,
    "memory.stat": f"inactive_file 7\ntotal_active_file {MB}\ntotal_inactive_file {9 * MB}\n",
}
APP = {"pod/app/memory.max": 9, "pod/app/memory.current": 2, "pod/app/memory.stat": ""}
MEMSW = {"memory.memsw.limit_in_bytes": 120, "memory.memsw.usage_in_bytes": 99}


@pytest.mark.parametrize(
    ("version", "files", "swap", "room"),
    [
        (V2, POD, 0, 35),
        (V2, POD | APP, 0, 7),
        (V2, POD | {"pod/memory.swap.max": "max\n"}, 50, 85),
        (V2, POD | {"pod/memory.swap.max": 8, "pod/memory.swap.current": 3}, 50, 40),
        (V2, POD | {"pod/memory.current": "?"}, 0, math.inf),
        (V2, {}, 0, math.inf),
        (V1, DOCKER, 0, 15),
        (V1, DOCKER | MEMSW, 50, 31),
        (V1, DOCKER | {"memory.limit_in_bytes": "9223372036854771712\n"}, 0, math.inf),
        (("strange", ""), {}, 0, math.inf),
    ],
)
def test_the_room_counts_page_cache_and_swap(limits, version, files, swap, room):
    assert limits(*version, files, swap).room() == room * MB


def test_the_files_are_read_again_when_half_the_room_has_been_asked_for(limits, monkeypatch):
    monkeypatch.setattr(cgroups, "_FRESH_FOR", math.inf)
    container = limits(*V2, POD)
    assert container.allow(MB)
    limits(*V2, POD | {"pod/memory.max": 65})
    assert [container.allow(4 * MB) for _ in range(5)] == [True] * 4 + [False]


def test_a_call_over_the_limit_is_refused_and_keeps_its_arrays(limits, monkeypatch):
    def step(w):
        return w + np.sort(w[:, None] * ew.arange(4096, dtype="float32"), axis=0)[:, 1]

    w = ew.asarray(np.ones(4096, np.float32), device="cpu")
    monkeypatch.setattr(memory, "container", limits(*V2, POD))
    with pytest.raises(ew.BackendError, match="over the container's limit"):
        ew.jit(step, donate_argnames="w", backend="xla")(w)
    with pytest.raises(ew.BackendError, match="over the container's limit"):
        ew.asarray(np.zeros(40 * MB, np.int8), device="cpu")
    assert w.tolist() == [1] * 4096
