"""Spots eight spoken words. It learns them from synthetic speech, made by espeak-ng."""

import argparse
from pathlib import Path
from typing import Any

import checkpoints
import numpy as np
import speech

import edgewise as ew
from edgewise import nn, random

WORDS = ("yes", "no", "up", "down", "left", "right", "stop", "go")
CLASSES = (*WORDS, "(no word)")
ACCENTS = ("en-us", "en", "en-gb-x-rp")
TRAINING_VOICES = (
    *("m1", "m2", "m3", "m5", "m6", "m7", "m8", "f1", "f2", "f4", "f5", "klatt", "klatt2"),
    *("adam", "anika", "aunty", "belinda", "boris", "ed", "edward", "grandma", "gustave", "iven"),
    *("john", "linda", "max", "michel", "norbert", "paul", "quincy", "robert", "shelby", "travis"),
)
TEST_VOICES = ("m4", "f3", "david", "steph", "benjamin", "victor", "Annie", "zac", "sandro")
TAPS, WIDTH = 5, 48
CLIP, SHIFT = 7000, 3200
BATCH, STEPS = 32, 1600

Tree = dict[str, Any]


@ew.jit
def init(key: ew.Array) -> Tree:
    keys = random.split(key, 3)
    out = nn.init_dense(keys[2], WIDTH, len(WORDS))
    return {
        "conv": nn.init_conv(keys[0], speech.BANDS, WIDTH, TAPS),
        "gru": nn.init_gru(keys[1], WIDTH, WIDTH),
        # It starts out hearing no word. Otherwise it may settle on taking silence for one.
        "out": {**out, "bias": out["bias"] - 3},
    }


@ew.jit
def whole_clip(params: Tree, features: ew.Array) -> ew.Array:
    """Logits [batch, frames, words]. No frame's depend on a later frame."""
    hidden, _ = nn.gru(params["gru"], nn.relu(nn.conv(params["conv"], features, padding="causal")))
    return nn.dense(params["out"], hidden)


def initial_state(batch: int = 1) -> Tree:
    return {
        "recent": ew.zeros((batch, TAPS - 1, speech.BANDS), "float32"),
        "hidden": ew.zeros((batch, WIDTH), "float32"),
    }


@ew.jit(donate_argnames="state")
def one_frame(params: Tree, state: Tree, frame: ew.Array) -> tuple[ew.Array, Tree]:
    """The logits [batch, words] for a frame [batch, bands], and the state for the next."""
    window = ew.concat([state["recent"], frame[:, None]], axis=1)
    _, hidden = nn.gru(params["gru"], nn.relu(nn.conv(params["conv"], window)), state["hidden"])
    return nn.dense(params["out"], hidden), {"recent": window[:, 1:], "hidden": hidden}


def frame_by_frame(params: Tree, features: np.ndarray) -> np.ndarray:
    """What `whole_clip` gives, computed as a microphone would deliver it."""
    state, logits = initial_state(len(features)), []
    for frame in np.swapaxes(features, 0, 1):
        scores, state = one_frame(params, state, frame)
        logits.append(np.asarray(scores))
    return np.stack(logits, axis=1)


def verdict(logits: ew.Array) -> ew.Array:
    """A clip's logits: each word's best over the frames, against a fixed 0 for no word."""
    best = ew.max(logits, axis=1)
    return ew.concat([best, ew.zeros_like(best[:, :1])], axis=1)


def disturbed(key: ew.Array, clips: ew.Array) -> ew.Array:
    """The clips, each at another time, pace and volume, and with some noise."""
    keys, each = random.split(key, 5), (len(clips), 1)
    middle = (CLIP + SHIFT) / 2 + random.uniform(keys[0], each, low=-0.2, high=0.2) * SHIFT
    pace = random.uniform(keys[4], each, low=0.8, high=1.25)
    times = (middle + pace * (ew.arange(CLIP, dtype="float32") - CLIP / 2)).astype("int32")
    volume = ew.exp(random.uniform(keys[1], each, low=-2.5, high=0.5))
    noise = ew.exp(random.uniform(keys[2], each, low=-9, high=-4))
    sound = volume * ew.take_along_axis(clips, times, axis=1)
    return sound + noise * random.uniform(keys[3], times.shape, low=-1, high=1)


def loss(params: Tree, features: ew.Array, labels: ew.Array) -> ew.Array:
    return nn.cross_entropy(verdict(whole_clip(params, features)), labels)


def train(clips: np.ndarray, labels: np.ndarray, steps: int, seed: int = 0) -> Tree:
    optimizer = ew.optim.Adamax(ew.optim.CosineDecay(0.02, steps), global_clipnorm=1.0)

    @ew.jit(donate_argnames=("params", "state"))
    def advance(params: Tree, state: Any, clips: ew.Array, labels: ew.Array, key: ew.Array) -> Any:
        choice, disturbance = random.split(random.fold_in(key, state.step))
        batch = random.randint(choice, BATCH, 0, len(clips))
        features = speech.log_mel(disturbed(disturbance, clips[batch]))
        return optimizer.minimize(loss, params, state, features, labels[batch])

    first, rest = random.split(random.key(seed))
    params, data = init(first), (ew.asarray(clips), ew.asarray(labels))
    state = optimizer.init(params)
    for step in range(1, steps + 1):
        params, state, value = advance(params, state, *data, rest)
        if step % 100 == 0:
            print(f"step {step}: loss {value.item():.3f}", flush=True)
    return params


def recordings(voices: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Clips and their labels: every word and one silence, for each voice."""
    speakers = [f"{ACCENTS[i % len(ACCENTS)]}+{voice}" for i, voice in enumerate(voices)]
    clips = np.pad(speech.synthesize(WORDS, speakers, CLIP + SHIFT), [(0, 0), (0, 1), (0, 0)])
    return clips.reshape(-1, CLIP + SHIFT), np.tile(np.arange(len(CLASSES)), len(speakers))


@ew.jit
def count_right(params: Tree, clips: ew.Array, labels: ew.Array) -> ew.Array:
    features = speech.log_mel(disturbed(random.key(1), clips))
    return ew.sum(ew.argmax(verdict(whole_clip(params, features)), axis=1) == labels)


def spot(params: Tree, sound: np.ndarray) -> str:
    """Says which word a sound holds, and how well the two ways to run the network agree."""
    features = np.asarray(ew.jit(speech.log_mel)(np.pad(sound, SHIFT)[None]))
    streamed = frame_by_frame(params, features)
    difference = np.abs(streamed - np.asarray(whole_clip(params, features))).max()
    chance, word = ew.max_with_index(nn.softmax(verdict(streamed)))
    return (
        f"{CLASSES[word.item()]} ({chance.item():.0%}); "
        f"frame by frame and whole clip differ by {difference:.1e}"
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wavs", nargs="*", metavar="WAV", help=f"holds one of: {', '.join(WORDS)}")
    parser.add_argument("--weights", type=Path, default=Path("out/keywords.safetensors"))
    parser.add_argument("--steps", type=int, default=STEPS, help="of training")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error("--steps must be 1 or more")

    sounds = [speech.read_wav(path) for path in args.wavs]
    if sounds and args.weights.exists():
        params = ew.load(args.weights, like=init(random.key(0)))
    else:
        print(f"Training on synthetic speech: {len(TRAINING_VOICES)} voices of espeak-ng.")
        params = train(*recordings(TRAINING_VOICES), args.steps)
        clips, labels = recordings(TEST_VOICES)
        right = count_right(params, clips, labels).item()
        print(f"{right} of {len(clips)} clips right, in {len(TEST_VOICES)} voices it did not hear.")
        args.weights.parent.mkdir(parents=True, exist_ok=True)
        ew.save(args.weights, params)
        print(f"Saved {args.weights}.")
    for path, sound in zip(args.wavs, sounds, strict=True):
        print(f"{path}: {spot(params, sound)}")


if __name__ == "__main__":
    checkpoints.run(main)
