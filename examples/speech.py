"""Sound for the keyword spotter: WAV files, synthetic speech and log-mel features."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from checkpoints import Unusable
from scipy import signal
from scipy.io import wavfile

import edgewise as ew

RATE = 8000
WINDOW, HOP = 256, 160
BANDS = 24
LONGEST_SECONDS = 600


def read_wav(path: str | Path) -> np.ndarray:
    """A WAV file's sound as float32 from -1 to 1, in one channel at 8 kHz."""

    def refusal(fault: str) -> Unusable:
        return Unusable(
            f"cannot use {path}: {fault}\nGive an uncompressed WAV file of 0.1 to "
            f"{LONGEST_SECONDS} s at 8 to 384 kHz. To convert: ffmpeg -i INPUT -ar 16000 out.wav"
        )

    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
            rate, samples = wavfile.read(path)
    except Exception as error:  # A damaged header fails in many ways.
        raise refusal(str(error)) from None
    if not 8000 <= rate <= 384_000:
        raise refusal(f"it has {rate} samples a second")
    if not 0.1 <= len(samples) / rate <= LONGEST_SECONDS:
        raise refusal(f"it lasts {len(samples) / rate:.2f} s")
    sound = samples.reshape(len(samples), -1).mean(axis=1, dtype=np.float64)
    if samples.dtype.kind != "f":
        sound = sound / 2 ** (8 * samples.dtype.itemsize - 1) - (samples.dtype.kind == "u")
    if not np.isfinite(sound).all():
        raise refusal("some samples are not finite")
    return signal.resample_poly(np.clip(sound, -1, 1), RATE, rate).astype(np.float32)


def speak(word: str, voice: str, speed: int, path: Path) -> None:
    """Writes a WAV file of espeak-ng saying a word, at `speed` words a minute."""
    if shutil.which("espeak-ng") is None:
        raise Unusable(
            "espeak-ng, which speaks the training words, is not installed.\n"
            "Install it with `apt install espeak-ng` or `brew install espeak-ng`."
        )
    command = ["espeak-ng", "-v", voice, "-s", str(speed), "-z", "-w", str(path), word]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Unusable(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def synthesize(words: Sequence[str], voices: Sequence[str], length: int) -> np.ndarray:
    """Every word in every voice, in the middle of `length` samples: [voices, words, length]."""
    clips = np.zeros((len(voices), len(words), length), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for v, w in np.ndindex(clips.shape[:2]):
            speak(words[w], voices[v], 130 + 15 * ((v + w) % 5), Path(folder, "word.wav"))
            sound = read_wav(Path(folder, "word.wav"))[:length]
            start = (length - len(sound)) // 2
            clips[v, w, start : start + len(sound)] = sound
    return clips


def _fourier_basis() -> np.ndarray:
    """Cosines, then sines, under a Hann window: [WINDOW, 2 * frequencies]."""
    waves = np.fft.rfft(np.diag(np.hanning(WINDOW)))
    return np.concatenate([waves.real, waves.imag], axis=1).astype(np.float32)


def _mel_filters() -> np.ndarray:
    """Triangles from 60 to 3800 Hz, evenly spaced in mels, for both halves of the basis."""
    corners = np.geomspace(700 + 60, 700 + 3800, BANDS + 2) - 700
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    filters = [np.interp(hertz, corners[i : i + 3], [0, 1, 0]) for i in range(BANDS)]
    return np.tile(filters, 2).T.astype(np.float32)


FOURIER_BASIS, MEL_FILTERS = _fourier_basis(), _mel_filters()


def log_mel(sound: ew.Array) -> ew.Array:
    """Features [batch, frames, BANDS] of sound [batch, samples], roughly from -1 to 1.

    A frame starts every HOP samples, and needs WINDOW of them.
    """
    spectrum = ew.nn.conv({"weight": FOURIER_BASIS[:, None]}, sound[..., None], stride=HOP)
    return ew.log(spectrum**2 @ MEL_FILTERS + 0.01) / 5
