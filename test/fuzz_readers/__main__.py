"""Fuzzes the readers of text and files, guided by coverage: `make fuzz-readers ARGS='ir npy'`.

A fault is any exception but a refusal, or an input that takes over 5 CPU-seconds or 512 MiB.
The corpus, libFuzzer's log and an input for each fault are kept in build/fuzz-readers.
"""

import argparse
import collections
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

from caps import OutOfTime, cap_memory, cap_time
from fuzz_readers.mutations import mutate

NAMES = ["ir", "arg", "ewx", "checkpoint", "index", "npy", "mlir", "mlirbc"]
LONGEST_INPUT = 2**15
# Tracing these would cost more at the start than their coverage could tell.
UNTRACED = ["math", "nn", "random", "optim", "testing", "lowering", "runtime", "frontend.library"]


def fuzz(name, seconds, seed, folder, scratch):
    """Never returns: libFuzzer owns the loop."""
    import atheris

    with atheris.instrument_imports(["edgewise"], [f"edgewise.{x}" for x in UNTRACED]):
        from fuzz_readers.readers import READERS, REFUSALS
    reader, path = READERS[name], scratch / "input"
    seeds = reader.seeds(path)
    for number, data in enumerate(seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(data)
    with suppress(*REFUSALS):
        reader.read(seeds[0], path)  # What loads lazily does so before the caps.
    cap_memory(2**29)
    counts, faults, deadline = collections.Counter(), set(), time.monotonic() + seconds
    sound = collections.deque(seeds, maxlen=1000)

    def one_input(data):
        cap_time(5)
        try:
            reader.read(data, path)
            counts["read"] += 1
            sound.append(data)
        except REFUSALS:
            counts["refused"] += 1
        except (Exception, OutOfTime) as error:
            counts["faulty"] += 1
            report(error, data, faults, folder)
        cap_time(0)
        if time.monotonic() > deadline:
            outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
            print(
                f"{name}: {counts.total():,} inputs ({outcomes}), {len(faults)} faults", flush=True
            )
            os._exit(bool(faults))

    def mutator(data, longest, seed):
        rng = random.Random(seed)
        if rng.random() < 0.4:  # The corpus fills up with inputs that are refused early.
            data = rng.choice(rng.choice([seeds, sound]))
        return mutate(data, rng, lambda x: atheris.Mutate(x, len(x) + 16), seeds)[:longest]

    flags = [f"-seed={seed}", f"-max_len={LONGEST_INPUT}", f"-artifact_prefix={folder}/"]
    flags.append("-mutate_depth=2")  # After more changes in a row, hardly any program is valid.
    atheris.Setup([name, str(folder / "corpus"), *flags], one_input, custom_mutator=mutator)
    atheris.Fuzz()


def report(error, data, faults, folder):
    """Faults are the same if edgewise's innermost function and the exception's type are."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = [x for x in frames if "edgewise" in Path(x.filename).parts[-4:]] or frames
    fault = f"{type(error).__name__}-in-{frame[-1].name.strip('<>')}"
    if fault not in faults:
        faults.add(fault)
        (folder / fault).write_bytes(data)
        print(f"{folder / fault}: {error!r:.200} {error.__cause__ or ''!r:.200}", flush=True)


def main():
    parser = argparse.ArgumentParser("make fuzz-readers", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--seconds", type=float, default=120, help="for each reader")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no reader {min(unknown)}")
    failed = False
    for name in options.names:
        folder = Path("build", "fuzz-readers", name)
        (folder / "corpus").mkdir(parents=True, exist_ok=True)
        if options.scratch:
            fuzz(name, options.seconds, options.seed, folder, options.scratch)
        with tempfile.TemporaryDirectory() as scratch, open(folder / "log", "wb") as log:
            flags = [f"--seconds={options.seconds}", f"--seed={options.seed}", "--scratch", scratch]
            command = [sys.executable, "-m", "fuzz_readers", name, *flags]
            if status := subprocess.run(command, stderr=log).returncode:
                print(f"{name} ended with status {status}; see {log.name}")
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
