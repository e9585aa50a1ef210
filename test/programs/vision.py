"""Image processing and detection, as people write them in NumPy.

Never change a program to make it pass: fix the compiler.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from programs.catalog import normal, photo, program


@program(lambda r: (photo(r, 12, 10, 3),))
def sobel_edges(image):
    image = np.asarray(image, dtype=np.float32)
    gray = image @ np.array([0.299, 0.587, 0.114], dtype=np.float32)
    kx = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)
    padded = np.pad(gray, 1, mode="edge")
    h, w = gray.shape
    gx = np.zeros((h, w), dtype=np.float32)
    gy = np.zeros_like(gx)
    for i in range(3):
        for j in range(3):
            window = padded[i : i + h, j : j + w]
            gx += kx[i, j] * window
            gy += kx.T[i, j] * window
    magnitude = np.hypot(gx, gy)
    magnitude *= 255.0 / magnitude.max()
    return magnitude, np.arctan2(gy, gx)


@program(lambda r: (photo(r, 16, 16),))
def equalize_histogram(image):
    hist = np.bincount(image.ravel(), minlength=256)
    cdf = hist.cumsum()
    cdf_min = cdf[np.argmax(cdf > 0)]
    lut = np.round((cdf - cdf_min) / (image.size - cdf_min) * 255).clip(0, 255).astype(np.uint8)
    return lut[image]


@program(lambda r: (photo(r, 9, 8),))
def denoise_and_otsu(image):
    windows = sliding_window_view(np.pad(image, 1, mode="reflect"), (3, 3))
    smooth = np.median(windows, axis=(-2, -1)).astype(np.uint8)
    hist, edges = np.histogram(smooth, bins=32, range=(0, 256))
    centers = (edges[:-1] + edges[1:]) / 2
    w0 = np.cumsum(hist)
    w1 = w0[-1] - w0
    with np.errstate(divide="ignore", invalid="ignore"):
        m0 = np.cumsum(hist * centers) / w0
        m1 = (np.sum(hist * centers) - m0 * w0) / w1
    between = np.nan_to_num(w0 * w1 * (m0 - m1) ** 2)
    threshold = centers[between.argmax()]
    binary = np.zeros(image.shape, np.uint8)
    binary[smooth > threshold] = 255
    return binary, float(threshold)


@program(lambda r: (r.random((4, 5, 3)).astype(np.float32),))
def srgb_to_lightness(rgb):
    linear = np.piecewise(
        rgb, [rgb <= 0.04045], [lambda c: c / 12.92, lambda c: ((c + 0.055) / 1.055) ** 2.4]
    )
    y = linear @ np.array([0.2126, 0.7152, 0.0722], dtype=rgb.dtype)
    return np.where(y > (6 / 29) ** 3, 116 * np.cbrt(y) - 16, (29 / 3) ** 3 * y)


@program(lambda r: (r.random((4, 5)),))
def floyd_steinberg(image, levels=4):
    pixels = image.astype(np.float64)
    height, width = pixels.shape
    for y, x in np.ndindex(height, width):
        old = pixels[y, x]
        pixels[y, x] = new = round(old * (levels - 1)) / (levels - 1)
        for dy, dx, share in [(0, 1, 7), (1, -1, 3), (1, 0, 5), (1, 1, 1)]:
            if y + dy < height and 0 <= x + dx < width:
                pixels[y + dy, x + dx] += (old - new) * share / 16
    return np.uint8(np.clip(pixels, 0, 1) * 255)


@program(lambda r: (normal(r, 9, 11), np.float32(0.4)))
def rotate_bilinear(image, angle):
    h, w = image.shape
    c, s = np.cos(angle), np.sin(angle)
    rotation = np.array([[c, -s], [s, c]])
    ys, xs = np.meshgrid(np.arange(h), np.arange(w), indexing="ij")
    center = np.array([(h - 1) / 2, (w - 1) / 2])
    coords = (np.stack([ys, xs], axis=-1) - center) @ rotation.T + center
    y0 = np.clip(np.floor(coords[..., 0]).astype(int), 0, h - 2)
    x0 = np.clip(np.floor(coords[..., 1]).astype(int), 0, w - 2)
    dy, dx = coords[..., 0] - y0, coords[..., 1] - x0
    out = (
        image[y0, x0] * (1 - dy) * (1 - dx)
        + image[y0 + 1, x0] * dy * (1 - dx)
        + image[y0, x0 + 1] * (1 - dy) * dx
        + image[y0 + 1, x0 + 1] * dy * dx
    )
    outside = (coords < 0).any(-1) | (coords[..., 0] > h - 1) | (coords[..., 1] > w - 1)
    out[outside] = 0
    return out.astype(image.dtype)


@program(lambda r: (photo(r, 9, 10), photo(r, 3, 3)))
def best_patch(image, template):
    h, w = template.shape
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(np.int32), (h, w))
    cost = np.abs(windows - template).sum(axis=(2, 3))
    top, left = np.unravel_index(np.argmin(cost), cost.shape)
    marked = image.copy()
    marked[top : top + h, left : left + w] = 255
    return image[top : top + h, left : left + w], marked


@program(lambda r: (np.abs(normal(r, 6, 4)) * 10, np.abs(normal(r, 5, 4)) * 10))
def box_iou(boxes_a, boxes_b):
    def to_corners(boxes):
        out = np.empty_like(boxes)
        out[:, :2] = boxes[:, :2] - boxes[:, 2:] / 2
        out[:, 2:] = boxes[:, :2] + boxes[:, 2:] / 2
        return out

    a, b = to_corners(np.array(boxes_a)), to_corners(np.array(boxes_b))
    top_left = np.maximum(a[:, None, :2], b[None, :, :2])
    bottom_right = np.minimum(a[:, None, 2:], b[None, :, 2:])
    wh = bottom_right - top_left
    wh[wh < 0] = 0
    inter = wh.prod(axis=2)
    area_a = np.prod(a[:, 2:] - a[:, :2], axis=1)
    area_b = np.prod(b[:, 2:] - b[:, :2], axis=1)
    return inter / (area_a[:, np.newaxis] + area_b - inter + 1e-9)


@program(lambda r: (np.sort(r.random((7, 2, 2)) * 9, axis=1).reshape(7, 4), r.random(7)))
def non_max_suppression(boxes, scores, threshold=0.2):
    order = scores.argsort()[::-1]
    x1, y1, x2, y2 = boxes[order].T
    areas = (x2 - x1) * (y2 - y1)
    keep = np.ones(len(boxes), dtype=bool)
    for i in range(len(boxes) - 1):
        w = np.maximum(0.0, np.minimum(x2[i], x2[i + 1 :]) - np.maximum(x1[i], x1[i + 1 :]))
        h = np.maximum(0.0, np.minimum(y2[i], y2[i + 1 :]) - np.maximum(y1[i], y1[i + 1 :]))
        iou = w * h / (areas[i] + areas[i + 1 :] - w * h)
        keep[i + 1 :] &= ~(keep[i] & (iou > threshold))
    return keep[np.argsort(order)]
