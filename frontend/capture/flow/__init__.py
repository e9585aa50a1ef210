"""Python's own branches and loops, as `cond`, `while` and `scan`.

The user's statements stay in their frame, and run as they are until a test is traced or a loop is
worth rolling. Then they run once for each side, or for all iterations, while what they change is
recorded. The changes are taken back, and become the results of an op.
"""
