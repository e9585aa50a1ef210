"""Cases from jax.nn, jax.scipy, jax.image, jax.random and optax."""

import jax
import jax.numpy as jnp
import optax
from imported.corpus_case import close, each, exact, over, refused_everywhere, smooth
from jax import nn, random
from jax.scipy import fft, linalg, ndimage, signal, sparse, special, stats

PIECEWISE = each(nn, "relu relu6 leaky_relu hard_tanh hard_sigmoid hard_silu sparse_plus")
CURVED = each(nn, "sigmoid softplus silu elu celu selu gelu mish log_sigmoid soft_sign squareplus")
SOFTMAXES = each(nn, "softmax log_softmax logsumexp", axis=0)

NN = [
    *over("f16 f32", smooth, "piecewise", PIECEWISE, "T[50]:edge"),
    *over("bf16 f32 f64", smooth, "curved", CURVED, "T[50]:edge"),
    *over("bf16 f32", smooth, "softmax", SOFTMAXES, "T[3,20]:edge"),
    close(
        "grad_activations",
        lambda x: jax.vmap(jax.jacrev(lambda x: PIECEWISE(x) + CURVED(x)))(x),
        "f32[20]:ties",
    ),
    smooth("softmax_masked", lambda x, m: nn.softmax(x, where=m), "f32[8,3] bool[8,3]"),
    smooth("gelu_glu", lambda x: (nn.gelu(x, False), nn.glu(x), nn.standardize(x)), "f32[3,6]"),
    exact("one_hot", lambda i: nn.one_hot(i, 5, axis=0, dtype="bfloat16"), "i8[3,4]"),
    smooth(
        "attention_causal",
        lambda *xs: nn.dot_product_attention(*xs, is_causal=True),
        "f32[2,5,4,3] f32[2,5,2,3] f32[2,5,2,3]",
    ),
]

SCIPY = [
    smooth("normal_functions", each(special, "ndtr log_ndtr expit i0 i1"), "f32[12]:-6..6"),
    smooth("unit_functions", each(special, "ndtri logit entr gamma"), "f64[9]:0.05..0.95"),
    smooth(
        "binary_functions",
        each(special, "xlogy xlog1py rel_entr betaln"),
        "f32[6]:0.5..3 f32[6]:0.5..3",
    ),
    close("exponential_integral", each(special, "exp1 spence"), "f32[4]:0.5..3"),
    close("hyp1f1", special.hyp1f1, "f32[3]:1..2 f32[3]:1..2 f32[3]:0..2"),
    close(
        "logsumexp_signed",
        lambda x, b: special.logsumexp(x, 1, b, return_sign=True),
        "f32[3,4] f32[3,4]",
    ),
    smooth(
        "densities",
        lambda x, a: [d.logpdf(x, a) for d in (stats.norm, stats.t, stats.gamma, stats.laplace)],
        "f32[5]:0.5..3 f32[5]:1..3",
    ),
    close("rankdata_mode", lambda x: (stats.rankdata(x), stats.mode(x)), "i32[15]"),
    smooth("convolve2d", lambda a, b: signal.convolve2d(a, b, "same"), "f32[5,6] f32[2,3]"),
    smooth("fftconvolve", signal.fftconvolve, "f32[4,5] f32[2,3]"),
    smooth("welch", lambda x: signal.welch(x, nperseg=8), "f32[32]"),
    smooth("dct", each(fft, "dct idct"), "f32[2,7]"),
    *(
        smooth(
            f"map_coordinates-{m}",
            lambda x, c, m=m: ndimage.map_coordinates(x, list(c), 1, m),
            "f32[4,5] f32[2,9]:-2..6",
        )
        for m in ("constant", "mirror")
    ),
    smooth("toeplitz", linalg.toeplitz, "f32[3] f32[4]"),
    smooth(
        "conjugate_gradient",
        lambda a, b: sparse.linalg.cg(a @ a.T + 4 * jnp.eye(3), b)[0],
        "f32[3,3] f32[3]",
    ),
    close("solve_triangular", linalg.solve_triangular, "f32[3,3]:1..2 f32[3,2]", refused="lapack"),
    *(
        smooth(f"resize-{m}", lambda x, m=m: jax.image.resize(x, (9, 3, 2), m), "f32[4,7,2]")
        for m in ("nearest", "linear", "cubic", "lanczos3")
    ),
]


def drawn(name, fn, inputs="", kind=close, impl=None, **options):
    return kind(
        f"random_{name}",
        lambda seed, *xs: fn(random.key(seed, impl=impl), *xs),
        f"u32[]:any {inputs}",
        **options,
    )


RANDOM = [
    drawn("bits", lambda k: [random.bits(k, (5,), t) for t in ("uint8", "uint16", "uint32")]),
    drawn("split", lambda k: random.key_data(random.split(random.fold_in(k, 3), (2, 2)))),
    drawn(
        "uniform",
        lambda k: [random.uniform(k, (7,), t) for t in ("float32", "bfloat16")],
        kind=exact,
    ),
    drawn("normal", lambda k, x: x * random.normal(k, x.shape), "f32[3,5]", smooth),
    drawn("normal_f64", lambda k, x: x * random.normal(k, x.shape), "f64[9]"),
    drawn("truncated_normal", lambda k: random.truncated_normal(k, -1, 2, (9,))),
    drawn("tails", each(random, "exponential gumbel laplace logistic cauchy", (6,))),
    drawn("randint", lambda k: random.randint(k, (9,), -5, 1000)),
    drawn("bernoulli", random.bernoulli, "f32[9]:0..1"),
    drawn("categorical", random.categorical, "f32[6,5]"),
    drawn("permutation", random.permutation, "f32[12]", exact),
    drawn("choice", lambda k, p: random.choice(k, 8, (3,), False, p / p.sum()), "f32[8]:0..1"),
    drawn("gamma", random.gamma, "f32[4]:0.5..4"),
    drawn("poisson", random.poisson, "f32[5]:1..30"),
    drawn(
        "rbg",
        lambda k: random.uniform(k, (6,)),
        kind=exact,
        impl="rbg",
        **refused_everywhere("depend on the backend"),
    ),
]


def two_steps(optimizer):
    def fn(w, b, *gradients):
        parameters = {"w": w, "b": b}
        state = optimizer.init(parameters)
        for step in (gradients[:2], gradients[2:]):
            updates, state = optimizer.update(dict(zip("wb", step, strict=True)), state, parameters)
            parameters = optax.apply_updates(parameters, updates)
        return parameters, state

    return fn


NAMES = """
    adam adamw adamax adabelief adagrad adafactor amsgrad lamb lars lion novograd radam rmsprop
    sm3 yogi
"""
OPTIMIZERS = {
    **{name: getattr(optax, name)(0.5) for name in NAMES.split()},
    "nesterov": optax.sgd(optax.warmup_cosine_decay_schedule(0.1, 0.5, 1, 9), 0.9, True),
    "clipped": optax.chain(
        optax.clip_by_global_norm(1), optax.adaptive_grad_clip(0.1), optax.ema(0.9)
    ),
    "accumulated": optax.MultiSteps(optax.adam(0.5), 2),
    "if_finite": optax.apply_if_finite(optax.sgd(0.5), 3),
}

OPTAX = [
    *(
        close(f"optax_{name}", two_steps(optimizer), "f32[3,4] f32[4] " * 3)
        for name, optimizer in OPTIMIZERS.items()
    ),
    close("optax_adam-bf16", two_steps(OPTIMIZERS["adam"]), "bf16[3,4] bf16[4] " * 3),
    smooth(
        "regression_losses",
        each(optax, "l2_loss huber_loss log_cosh cosine_distance hinge_loss"),
        "f32[3,4] f32[3,4]",
    ),
    smooth(
        "classification_losses",
        each(
            optax,
            "softmax_cross_entropy sigmoid_binary_cross_entropy sigmoid_focal_loss kl_divergence",
        ),
        "f32[3,4] f32[3,4]:0.1..1",
    ),
    smooth(
        "integer_labels_loss",
        optax.softmax_cross_entropy_with_integer_labels,
        "f32[2,3,5] i32[2,3]:0..4",
    ),
    smooth(
        "ctc_loss",
        lambda x, y: optax.ctc_loss(x, jnp.zeros((2, 6)), y, jnp.zeros((2, 3))),
        "f32[2,6,4] i32[2,3]:1..3",
    ),
    smooth("simplex_projection", optax.projections.projection_simplex, "f32[6]"),
]

CASES = [*NN, *SCIPY, *RANDOM, *OPTAX]
