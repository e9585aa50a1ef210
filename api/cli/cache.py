"""Show or clear the executables kept on disk.

example:
  edgewise cache --clear

EDGEWISE_CACHE=off turns the cache off, EDGEWISE_CACHE_DIR moves it, and EDGEWISE_CACHE_MB caps it.
"""

import argparse

from edgewise.runtime.disk_cache import DiskCache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def main(options: argparse.Namespace) -> None:
    cache = DiskCache.from_environment()
    if options.clear:
        cache.trim(0)
    sizes = [size for _, size, _ in cache.entries()]
    state = "on" if cache.enabled else "off"
    if cache.folder.exists() and not cache.is_private():
        state = "unused, as the folder is open to other users"
    print(f"folder   {cache.folder}")
    print(f"state    {state}")
    print(f"entries  {len(sizes)}")
    print(f"size     {sum(sizes) / 2**20:.1f} of {cache.limit // 2**20} MiB")
