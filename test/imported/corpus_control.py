"""Cases of control flow, and of JAX's transformations."""

import jax
import jax.numpy as jnp
from imported.corpus_case import close, exact, moves, smooth
from imported.corpus_lax import gradient
from jax import lax


def recurrence(**options):
    return lambda h, xs, w: lax.scan(lambda h, x: (jnp.tanh(w @ h + x), h * x), h, xs, **options)


def collatz(n):
    def step(state):
        n, count = state
        return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))


def switch(i, x):
    return lax.switch(i, [jnp.sin, lambda x: x * x[::-1], jnp.zeros_like], x)


def guarded_log(x):
    return lax.cond(x > 0, jnp.log, jnp.negative, x)


def compose_affine(a, b):
    return a[0] * b[0], b[0] * a[1] + b[1]


@jax.custom_vjp
def clipped_gradient(x):
    return x


clipped_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))

RECURRENT = "f32[3] f32[5,3] f32[3,3]:-0.5..0.5"
CASES = [
    smooth("scan", recurrence(), RECURRENT),
    smooth("scan_reverse", recurrence(reverse=True), RECURRENT),
    smooth("scan_unrolled", recurrence(unroll=2), RECURRENT),
    smooth("scan_empty", recurrence(), "f32[3] f32[0,3] f32[3,3]"),
    smooth(
        "scan_nested",
        lambda x: lax.scan(
            lambda c, row: lax.scan(lambda c, v: (jnp.sin(c + v), c), c, row), 0.0, x
        ),
        "f32[3,4]",
    ),
    smooth("scan_of_cond", lambda x: lax.map(guarded_log, x), "f32[6]"),
    moves(
        "scan_swapping",
        lambda a, b: lax.scan(lambda c, _: (c[::-1], c[0]), (a, b), length=3),
        "f32[2] f32[2]",
    ),
    smooth("grad_scan", gradient(lambda *xs: recurrence()(*xs)[1]), RECURRENT),
    smooth("remat_scan", jax.checkpoint(recurrence()), RECURRENT),
    close("grad_remat", gradient(jax.checkpoint(lambda x: jnp.sin(jnp.sin(x)))), "f32[4]"),
    smooth(
        "fori_loop",
        lambda x: lax.fori_loop(1, 5, lambda i, x: x.at[i].add(jnp.sin(x[i - 1])), x),
        "f32[5]",
    ),
    exact(
        "fori_loop_traced",
        lambda a, b: lax.fori_loop(a, b, lambda i, n: 3 * n + i, 1),
        "i32[]:-3..0 i32[]:2..6",
    ),
    exact(
        "fori_loop_backwards",
        lambda a, b: lax.fori_loop(a, b, lambda i, n: n + i, 1),
        "i32[]:5..9 i32[]:0..4",
    ),
    exact(
        "while_wrapping",
        lambda n: lax.while_loop(
            lambda s: s[0] >= 0, lambda s: (s[0] + 7, s[1] + n), (jnp.int8(90), n)
        ),
        "i32[]:1..9",
    ),
    exact(
        "while_stepping",
        lambda x: lax.while_loop(
            lambda s: s[0] < 10, lambda s: (s[0] + 3, s[1] * 2 + s[0]), (2, x)
        ),
        "i32[2]",
    ),
    exact("while_collatz", collatz, "i64[]:20..40"),
    exact("vmap_while", jax.vmap(collatz), "i32[6]:0..30"),
    close(
        "while_newton",
        lambda a: lax.while_loop(
            lambda x: abs(x * x - a).max() > 1e-9, lambda x: (x + a / x) / 2, a
        ),
        "f64[3]:1..9",
    ),
    smooth("cond", lambda x: [guarded_log(v) for v in (x, -x)], "f32[]"),
    close("vmap_cond", jax.vmap(guarded_log), "f32[30]:edge"),
    smooth("switch", lambda x, i: [switch(i + n, x) for n in range(-1, 4)], "f32[3] i32[]:0..0"),
    smooth("vmap_switch", jax.vmap(switch), "i32[6]:-1..3 f32[6,2]"),
    smooth("grad_switch", gradient(lambda x, i: switch(i, x)), "f32[3] i32[]:1..1"),
    smooth("map_batched", lambda x: lax.map(jnp.cumsum, x, batch_size=2), "f32[5,3]"),
    smooth(
        "associative_scan",
        lambda *xs: lax.associative_scan(compose_affine, xs, reverse=True),
        "f32[7,2] f32[7,2]",
    ),
    exact("associative_matmul", lambda x: lax.associative_scan(jnp.matmul, x), "i32[5,2,2]"),
    close(
        "composite",
        lax.composite(lambda x, y: (jnp.tanh(x) * y, x + y), "corpus.gate"),
        "f32[3] f32[3]",
    ),
    exact("barrier", lambda *xs: lax.optimization_barrier(xs), "f32[3]:edge i8[]"),
    smooth("stop_gradient", lambda x: x * lax.stop_gradient(x), "f32[4]"),
    smooth("custom_vjp", lambda x: 3 * clipped_gradient(x), "f32[9]"),
    smooth("hessian", jax.hessian(lambda x: jnp.sum(jnp.sin(x) * x[::-1])), "f32[3]"),
    smooth("vmap_psum", jax.vmap(lambda x: x / lax.psum(x, "i"), axis_name="i"), "f32[4]:1..2"),
    smooth(
        "platform_dependent",
        lambda x: lax.platform_dependent(x, tpu=jnp.cos, default=jnp.sin),
        "f32[3]",
    ),
]
