"""Reduces a photograph to a palette by k-means, then finds the largest element of long rows.

Usage: python examples/palette.py [PICTURE] [--colours 16] [--output out/palette.png]
"""

import argparse
import re
import statistics
import textwrap
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

import edgewise as ew

# scikit-learn ships this picture, under the terms in its datasets/images/README.txt.
CREDIT = "Photograph by danielbuechele (flickr.com), CC BY 2.0; colours reduced on the right"
LONGEST_SIDE = 1024
STEPS = 20
REPEATS = 15


def step(pixels, palette, np=np):
    """One step of k-means, in ordinary NumPy. JAX gets the same code, with its own `np`."""
    distances = (palette * palette).sum(axis=1) - 2 * (pixels @ palette.T)
    labels = np.argmin(distances, axis=1)
    members = (labels[:, None] == np.arange(len(palette))).astype(np.float32)
    counts = members.sum(axis=0)[:, None]
    means = (members.T @ pixels) / np.maximum(counts, 1)
    return np.clip(np.where(counts > 0, means, palette), 0, 1), labels


def load(path):
    if path is None:
        from sklearn.datasets import load_sample_image

        return Image.fromarray(load_sample_image("china.jpg"))
    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
        raise SystemExit(f"cannot read {path} as a picture: {error}") from None
    if picture.mode.startswith("I;16"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    picture = Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return picture


def heading(text):
    print(f"\n== {text}\n")


def show_compiler(pixels, palette):
    program = ew.trace(step, ew.Spec(("pixels", 3), "float32"), palette)
    heading("The step, traced")
    print(program)
    heading("Its argmin in portable StableHLO: one reduce over (value, index)")
    module = ew.trace(step, pixels, palette).stablehlo("portable")
    reduce = re.search(r"^ *%\w+:2 = stablehlo\.reduce\(.*?^ *\}", module, re.M | re.S)
    print(textwrap.dedent(re.sub(r' loc\("\w+"\(".*?":\d+:\d+\)\)', "", reduce[0])))


def check_labels(pixels, palette, labels):
    """A pixel between two colours may go either way, as a matrix product's rounding is free."""
    expected = step(pixels, palette)[1]
    differing = pixels[labels != expected].astype(np.float64)
    ours, numpys = (
        np.square(differing - palette[chosen[labels != expected]]).sum(axis=1)
        for chosen in (labels, expected)
    )
    if not np.allclose(ours, numpys, rtol=0, atol=2e-6):
        raise SystemExit("the labels disagree with NumPy's")
    print(f"{len(labels) - len(differing):,} of {len(labels):,} labels equal NumPy's", end="")
    print("; the others are ties within float32 rounding" if len(differing) else "")


def save(path, picture, palette, labels, credit):
    width, height = picture.size
    colours = np.round(palette * 255).astype(np.uint8)
    sheet = Image.new("RGB", (2 * width, height + 44), "white")
    sheet.paste(picture, (0, 0))
    sheet.paste(Image.fromarray(colours[labels].reshape(height, width, 3)), (width, 0))
    swatches = Image.fromarray(colours[None, np.argsort(palette.sum(axis=1))])
    sheet.paste(swatches.resize((2 * width, 24), Image.Resampling.NEAREST), (0, height))
    ImageDraw.Draw(sheet).text((4, height + 28), credit, "black")
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Copyright", credit)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.save(path, "PNG", pnginfo=notes)
    except OSError as error:
        raise SystemExit(f"cannot write {path}: {error}") from None
    print(f"wrote {path}")


def race(contenders):
    """Prints each one's median time: warm, on inputs that it already holds, taking turns."""
    times = {name: [] for name in contenders}
    for _ in range(1 + REPEATS):
        for name, run in contenders.items():
            start = time.perf_counter()
            jax.block_until_ready(run())
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(samples[1:]) for name, samples in times.items()}
    for name, median in medians.items():
        ratio = f"{median / medians['edgewise']:5.2f}x edgewise's time" * (name != "edgewise")
        print(f"{name:9}{1e3 * median:8.2f} ms  {ratio}".rstrip())


def reduce_colours(picture, count, output, credit):
    pixels = np.asarray(picture, np.float32).reshape(-1, 3) / 255
    distinct = np.unique(pixels[:: max(1, len(pixels) // 4096)], axis=0)
    start = np.random.default_rng(0).permutation(distinct)[:count]
    show_compiler(pixels, start)

    heading(f"{len(pixels):,} pixels to {len(start)} colours")
    compiled, on_device, palette = ew.jit(step), ew.asarray(pixels), ew.asarray(start)
    for _ in range(STEPS):
        palette, _ = compiled(on_device, palette)
    found, labels = np.array(palette), np.asarray(compiled(on_device, palette)[1])
    check_labels(pixels, found, labels)
    save(output, picture, found, labels, credit)

    heading(f"One step, median of {REPEATS}")
    peer, inputs = jax.jit(lambda *xs: step(*xs, np=jnp)), jax.device_put((pixels, found))
    race(
        {
            "edgewise": lambda: compiled(on_device, palette),
            "jax.jit": lambda: peer(*inputs),
            "NumPy": lambda: step(pixels, found),
        }
    )


def argmax_of_long_rows():
    heading(f"argmax of f32[128,131072] along its rows, median of {REPEATS}")
    logits = np.random.default_rng(0).standard_normal((128, 131072), np.float32)
    ours = ew.jit(lambda x: np.argmax(x, axis=-1))
    for call in re.findall(
        r"stablehlo.custom_call @\w+", ew.trace(ours, logits).stablehlo("native")
    ):
        print(f"On a CPU, a kernel reads NumPy's array where it lies: {call}")
    peer, for_jax = jax.jit(lambda x: jnp.argmax(x, axis=-1)), jax.device_put(logits)
    np.testing.assert_array_equal(ours(logits), np.argmax(logits, axis=-1))
    race(
        {
            "edgewise": lambda: ours(logits),
            "jax.jit": lambda: peer(for_jax),
            "NumPy": lambda: np.argmax(logits, axis=-1),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("picture", nargs="?", help="default: one that scikit-learn ships")
    parser.add_argument("--colours", type=int, default=16, help="from 1 to 256; default: 16")
    parser.add_argument("--output", type=Path, default=Path("out/palette.png"))
    options = parser.parse_args()
    if not 1 <= options.colours <= 256:
        parser.error("--colours must be from 1 to 256")
    if options.picture and Path(options.picture).resolve() == options.output.resolve():
        parser.error("the output would replace the picture; give another --output")
    credit = "" if options.picture else CREDIT
    reduce_colours(load(options.picture), options.colours, options.output, credit)
    argmax_of_long_rows()


if __name__ == "__main__":
    main()
