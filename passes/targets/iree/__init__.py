"""Rewrites a legal function into the part of StableHLO that IREE 3.14 compiles, and gets right.

Each result means the same, so the interpreter can check it.
"""
