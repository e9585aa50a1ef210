"""Ctrl-C in a process that has not imported jax yet."""

from workloads import in_child

FIRST_COMPILE = """
    import signal, sys
    import numpy as np
    import edgewise as ew

    class Interrupter:
        def find_spec(self, name, *_):
            if name == "jax.numpy":
                sys.meta_path.remove(self)
                signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, Interrupter())
    best = ew.jit(lambda x: x.argmax(), backend="xla")
    try:
        best(np.arange(3))
    except KeyboardInterrupt:
        print(best(np.arange(3)), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_an_interrupt_while_the_first_compile_imports_jax():
    done = in_child(FIRST_COMPILE)
    assert done.stdout == "2 True\n", done.stderr
