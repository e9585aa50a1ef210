"""Real Ctrl-Cs, from another process, at random moments of a warm training loop."""

import os

import pytest
from workloads import in_child

TRIALS = """
    import os, signal, subprocess, sys
    import numpy as np
    import edgewise as ew

    way = sys.argv[1]
    random, optimizer, seen = np.random.default_rng(0), ew.optim.Adam(1e-3), []
    rows = 2**14 if way == "large" else 32
    x, labels = random.normal(size=(rows, 16)).astype("f4"), random.integers(16, size=rows)

    def loss(params, x, labels):
        scores = np.tanh(x @ params["a"]) @ params["b"]
        picked = scores[np.arange(len(x)), labels] if way == "checks" else scores[:, 0]
        return (ew.exp(scores).sum(1) - picked).mean()

    def train(state, params, x, labels):
        if way == "effects":
            seen.append(None)
        return optimizer.minimize(loss, params, state, x, labels)

    where = None
    if way == "sharded":
        import jax
        mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")), ("rows",))
        where = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    if way != "large":
        x, labels = (ew.asarray(part, device=where) for part in (x, labels))
    step, plain = ew.jit(train, donate_argnames=("params", "state")), ew.jit(train)
    first = {name: random.normal(size=(16, 16)).astype("f4") / 4 for name in "ab"}

    def start():
        params = {name: ew.asarray(w, device=where) for name, w in first.items()}
        return plain(optimizer.init(params), params, x, labels)[:2]

    def values(params, state):
        return np.array([tree[name] for tree in (params, state.m, state.v) for name in "ab"])

    history = [start()]

    def after(steps):
        while len(history) < steps:
            history.append(plain(*history[-1][::-1], x, labels)[:2])
        return values(*history[steps - 1])

    SENDER = '''if True:
        import os, signal, sys, time
        for line in sys.stdin:
            time.sleep(float(line))
            os.kill(int(sys.argv[1]), signal.SIGINT)
    '''
    command = [sys.executable, "-c", SENDER, str(os.getpid())]
    sender = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, bufsize=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    dropped = []  # Python drops an interrupt that comes in a finalizer or a collection's callback.
    sys.unraisablehook = dropped.append

    def trial(delay):
        params, state = start()
        dropped.clear()
        try:
            print(delay, file=sender.stdin)
            for _ in iter(dropped.__len__, 1):  # In 3.13, the jump of a while is outside the try.
                params, state, _ = step(state, params, x, labels)
        except KeyboardInterrupt:
            pass
        assert all(x.exc_type is KeyboardInterrupt for x in dropped)
        return params, state

    params, state = start()
    for _ in range(3):
        params, state, _ = step(state, params, x, labels)
    lost, ends = 0, set()
    for delay in random.uniform(0, 0.01 if way in ("plain", "checks") else 0.06, int(sys.argv[2])):
        params, state = trial(delay)
        try:
            found, steps = values(params, state), state.step.item()
        except ew.BackendError:
            lost += 1
            continue
        ends.add(steps)
        np.testing.assert_allclose(found, after(steps), rtol=1e-4, atol=1e-7)
    sender.stdin.close()
    print(f"lost {lost}", len(ends) > 2)
"""


@pytest.mark.parametrize("way", ["plain", "checks", "effects", "large", "sharded"])
def test_200_interrupts_leave_a_whole_number_of_steps(way):
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"} if way == "sharded" else {}
    done = in_child(TRIALS, way, 200, env=os.environ | devices)
    assert done.stdout == "lost 0 True\n", done.stderr
