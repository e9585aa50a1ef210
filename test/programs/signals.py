"""Filters and analyses of signals, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from programs.catalog import normal, program


@program(lambda r: (normal(r, 400),))
def log_power_spectrogram(signal, frame_length=64, hop=32):
    emphasized = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
    num_frames = 1 + (len(emphasized) - frame_length) // hop
    indices = np.arange(frame_length)[None, :] + hop * np.arange(num_frames)[:, None]
    frames = emphasized[indices]
    frames *= np.hamming(frame_length)
    k = np.arange(frame_length // 2 + 1)
    dft = np.exp(-2j * np.pi * np.outer(np.arange(frame_length), k) / frame_length)
    power = np.abs(frames @ dft) ** 2 / frame_length
    power = np.where(power == 0, np.finfo(float).eps, power)
    return 10 * np.log10(power)


@program(lambda r: (r.standard_normal(256),))
def spectral_gate(audio, size=64, hop=32):
    window = np.hanning(size)
    starts = range(0, len(audio) - size + 1, hop)
    spectra = np.fft.rfft(np.array([audio[s : s + size] * window for s in starts]))
    floor = np.percentile(np.abs(spectra), 30, axis=0)
    spectra[np.abs(spectra) < floor] *= 0.1
    out = np.zeros(len(audio))
    for s, frame in zip(starts, np.fft.irfft(spectra, n=size), strict=True):
        out[s : s + size] += frame
    return out


@program(lambda r: (np.tanh(normal(r, 50)),))
def mu_law_round_trip(audio, mu=255):
    audio = np.asarray(audio)
    compressed = np.sign(audio) * np.log1p(mu * np.abs(audio)) / np.log1p(mu)
    codes = ((compressed + 1) / 2 * mu + 0.5).astype(np.int32)
    levels = 2 * np.arange(mu + 1) / mu - 1
    table = np.sign(levels) * ((1 + mu) ** np.abs(levels) - 1) / mu
    return codes, table[codes].astype(np.float32)


@program(lambda r: (normal(r, 80).astype(np.float64),))
def linear_prediction(frame, order=4):
    r = np.correlate(frame, frame, mode="full")[len(frame) - 1 :]
    a = np.zeros(order + 1)
    a[0] = 1.0
    error = r[0]
    for i in range(1, order + 1):
        k = -np.dot(a[:i], r[i:0:-1]) / error
        a[1 : i + 1] += k * a[:i][::-1]
        error *= 1 - k**2
    return a, error


@program(lambda r: (normal(r, 64),))
def pitch_by_autocorrelation(frame, rate=800):
    frame = (frame - frame.mean()) * np.hanning(len(frame))
    corr = np.correlate(frame, frame, mode="full")[len(frame) - 1 :]
    lag = np.argmax(corr[4:40]) + 4
    a, b, c = corr[lag - 1 : lag + 2]
    return rate / (lag + 0.5 * (a - c) / (a - 2 * b + c))


@program(lambda r: (r.normal(size=(4, 2)),))
def kalman_filter(measurements, dt=0.1):
    f = np.eye(4)
    f[0, 2] = f[1, 3] = dt
    h, x, p = np.eye(2, 4), np.zeros(4), np.eye(4)
    track = []
    for z in measurements:
        x, p = f.dot(x), f @ p @ f.T + 0.01 * np.identity(4)
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.diag([0.5, 0.5]))
        x += gain @ (z - h @ x)
        p -= gain @ h @ p
        track.append(x[:2].copy())
    return np.asarray(track)
