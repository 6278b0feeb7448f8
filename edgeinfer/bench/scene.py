"""A made-up webcam picture. Decoding time depends on detail and noise, so it has a real one's share of both."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

HEIGHT, WIDTH = 720, 1280


def picture(seed: int = 0) -> np.ndarray:
    """720p RGB: clutter, a gridded bed, a part with layer lines and a head. `seed` moves the head and the noise."""
    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(50, 190, (5, 8, 3), np.uint8)).resize(
        (WIDTH, HEIGHT), Image.Resampling.BICUBIC
    )
    draw = ImageDraw.Draw(image)
    for _ in range(120):
        x, y, width, height = rng.integers((0, 0, 3, 3), (WIDTH, 400, 160, 90)).tolist()
        draw.rectangle((x, y, x + width, y + height), tuple(rng.integers(20, 220, 3).tolist()))
    draw.polygon([(260, 400), (1020, 400), (1240, 700), (40, 700)], (45, 47, 52))
    for step in range(21):
        draw.line((260 + 38 * step, 400, 40 + 60 * step, 700), (150, 150, 150))
        draw.line((260 - 11 * step, 400 + 15 * step, 1020 + 11 * step, 400 + 15 * step), (150, 150, 150))
    for y in range(560, 330, -4):
        draw.ellipse((540, y, 740, y + 60), (235, 120, 30), (170, 80, 20))
    left = 420 + 110 * (seed % 4)  # a camera that repeats a few still pictures would be taken for frozen
    draw.rectangle((left, 180, left + 130, 320), (25, 25, 28))
    noise = np.random.default_rng(seed).normal(0, 4, (HEIGHT, WIDTH, 1)).astype(np.float32)
    return (np.asarray(image.filter(ImageFilter.GaussianBlur(0.7))) + noise).clip(0, 255).astype(np.uint8)


def jpeg(seed: int = 0) -> bytes:
    """The picture with 4:2:2 colour, as USB webcams send it."""
    buffer = io.BytesIO()
    Image.fromarray(picture(seed)).save(buffer, "JPEG", quality=80, subsampling="4:2:2")
    return buffer.getvalue()
