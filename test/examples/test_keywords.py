import checkpoints
import keywords
import numpy as np
import pytest
import speech
from scipy import signal
from scipy.io import wavfile

import edgewise as ew


def tone(hertz, samples, rate=speech.RATE):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(samples) / rate)


def test_log_mel_agrees_with_a_short_time_fourier_transform():
    sound = (tone(1000, 4000) + 0.01 * np.random.default_rng(0).normal(size=4000)).astype("f4")
    window = np.hanning(256)
    spectrum = signal.stft(
        sound, window=window, nperseg=256, noverlap=96, boundary=None, padded=False
    )[2]
    mels = np.linspace(*(2595 * np.log10(1 + np.array([60, 3800]) / 700)), 26)
    low, peak, high = np.lib.stride_tricks.sliding_window_view(700 * (10 ** (mels / 2595) - 1), 3).T
    hertz = np.arange(129)[:, None] * 8000 / 256
    filters = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    expected = np.log(np.abs(spectrum.T * window.sum()) ** 2 @ filters + 0.01) / 5
    np.testing.assert_allclose(ew.jit(speech.log_mel)(sound[None]), expected[None], atol=1e-4)


def test_frame_by_frame_agrees_with_the_whole_clip():
    params = keywords.init(ew.random.key(0))
    features = np.random.default_rng(0).normal(size=(2, 20, speech.BANDS)).astype(np.float32)
    whole = np.asarray(keywords.whole_clip(params, features))
    assert whole.std(axis=1).min() > 0.01
    np.testing.assert_allclose(keywords.frame_by_frame(params, features), whole, rtol=0, atol=1e-5)


@pytest.mark.share(0)
def test_the_command_learns_chords_and_then_reads_a_file(tmp_path, monkeypatch, capsys):
    """Chords stand in for espeak-ng, which `make test-models` runs."""

    def hum(word, voice, speed, path):
        number = keywords.WORDS.index(word) + 1
        chord = [hertz for bit, hertz in enumerate([2800, 1200, 500, 150]) if number >> bit & 1]
        wavfile.write(path, 22050, sum(tone(f, 10**6 // speed, 22050) for f in chord) / 2)

    monkeypatch.setattr(speech, "speak", hum)
    weights = f"--weights={tmp_path / 'tones.safetensors'}"
    keywords.main([weights, "--steps=200"])
    assert int(capsys.readouterr().out.splitlines()[3].split()[0]) >= 73  # Of 81.
    hum("left", "", 160, tmp_path / "left.wav")
    keywords.main([weights, str(tmp_path / "left.wav")])
    assert capsys.readouterr().out.startswith(f"{tmp_path / 'left.wav'}: left (")


@pytest.mark.parametrize(
    ("rate", "encode"),
    [
        (8000, lambda x: (x * 128 + 128).round().astype(np.uint8)),
        (44100, lambda x: (np.stack([x * 1.5, x / 2], axis=1) * 2**15).astype(np.int16)),
        (48000, lambda x: (x * 2**31).astype(np.int32)),
        (16000, lambda x: x.astype(np.float32)),
    ],
)
def test_wav_formats(tmp_path, rate, encode):
    wavfile.write(tmp_path / "a.wav", rate, encode(tone(440, rate // 4, rate)))
    found = speech.read_wav(tmp_path / "a.wav")
    np.testing.assert_allclose(found[100:-100], tone(440, 2000)[100:-100], atol=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b"ID3 this is an MP3"), "not understood"),
        (lambda path: path.write_bytes(b"RIFF\x24\0\0\0WAVEfmt "), "cannot use"),
        (lambda path: wavfile.write(path, 16000, np.zeros(0, np.int16)), "lasts 0.00 s"),
        (lambda path: wavfile.write(path, 100, np.zeros(99, np.int16)), "100 samples a second"),
        (lambda path: wavfile.write(path, 8000, np.full(999, np.nan)), "not finite"),
    ],
)
def test_wav_files_that_cannot_be_used(tmp_path, make, message):
    make(tmp_path / "a.wav")
    with pytest.raises(SystemExit, match=f"(?s){message}.*ffmpeg"):
        checkpoints.run(lambda: keywords.main([str(tmp_path / "a.wav")]))


def test_a_missing_espeak_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(checkpoints.Unusable, match="apt install espeak-ng"):
        keywords.main([f"--weights={tmp_path / 'none.safetensors'}"])
