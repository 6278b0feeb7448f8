"""Each kernel's benchmark case and its peers. Both sides make a new array for the result, as a plain call does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edgeinfer import kernels
from edgeinfer.bench import peers
from edgeinfer.kernels.tables import SQUARE

Run = Callable[[], np.ndarray]
INPUTS, CLASSES, COMPONENTS, DIMENSIONS, ITERATIONS = 1152, 10, 16, 8, 3


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[..., np.ndarray]
    """Takes `out` and `threads`."""
    source: np.ndarray
    """The largest input."""
    peers: Mapping[str, Run | None]
    """None for a peer that is not installed."""
    tolerance: float = 0
    border: int = 0
    """Pixels along each edge that are not compared, because the peer pads in another way."""
    share_of_ties: float = 0
    """The share of results that may differ, because rounding decides them in the peer."""


def image_cases(rgb: np.ndarray) -> Iterator[Case]:
    grey = np.ascontiguousarray(rgb[:, :, 1])
    floats = grey / np.float32(255)
    cv2, feature = peers.opencv(), peers.installed("skimage.feature")

    yield Case("lbp 3x3", partial(kernels.lbp, grey), grey, {"OpenCV": cv2 and _eight_compares(cv2, grey)}, border=1)
    circular = {"scikit-image": feature and partial(feature.local_binary_pattern, grey, 8, 1)}
    yield Case(
        "lbp circular P=8 R=1", partial(kernels.lbp_circular, grey, 8, 1), grey, circular, border=1, share_of_ties=0.01
    )

    codes = np.zeros_like(grey)
    codes[1:-1, 1:-1] = sum(
        (_inside(grey, *place) >= _inside(grey, 0, 0)) * np.uint8(1 << bit) for bit, place in enumerate(SQUARE)
    )
    histograms = {"OpenCV": cv2 and (lambda: cv2.calcHist([codes], [0], None, [256], [0, 256]).ravel() / codes.size)}
    yield Case("lbp histogram", partial(kernels.lbp_histogram, codes), codes, histograms, 1e-6)

    for image, tolerance in ((floats, 1e-5), (grey, 1)):
        blur = cv2 and partial(cv2.GaussianBlur, image, (5, 5), 1.0)
        yield Case(
            f"gaussian 5x5 {image.dtype}", partial(kernels.gaussian, image, 5, 1.0), image, {"OpenCV": blur}, tolerance
        )

    yield Case(
        "normalize contrast",
        partial(kernels.normalize_contrast, grey),
        grey,
        {"OpenCV": cv2 and _contrast(cv2, grey)},
        1e-4,
    )
    yield Case(
        "acsf 5x5", partial(kernels.acsf, grey, 5, 1.0), grey, {"OpenCV": cv2 and _acsf(cv2, grey)}, 1e-4, border=2
    )

    size = (180, 320)  # a whole ratio, which is OpenCV's quick case
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    resize = {"OpenCV": cv2 and _resize_normalize(cv2, rgb, size, mean, std)}
    # OpenCV rounds the resized picture to whole grey levels.
    yield Case(
        "resize and normalize to 320x180", partial(kernels.resize_normalize, rgb, size, mean, std), rgb, resize, 0.01
    )


def capsule_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    raw = rng.normal(0, 1, (INPUTS, DIMENSIONS)).astype(np.float32)
    squash = peers.onnx_graph("squash")
    squashes = {"NumPy": partial(_squash, raw), "ONNX Runtime": squash and partial(squash, s=raw)}
    yield Case(f"squash {INPUTS}x{DIMENSIONS}", partial(kernels.squash, raw), raw, squashes, 1e-6)

    capsules, scale = _squash(raw), np.float32(0.001)
    weights = rng.integers(-127, 128, (INPUTS, CLASSES, COMPONENTS, DIMENSIONS), np.int8)
    matrices = np.ascontiguousarray((weights * scale).reshape(INPUTS, -1, DIMENSIONS).swapaxes(1, 2))
    layer = peers.onnx_graph("capsule_layer")

    def vote_and_route(*, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        votes = kernels.votes(capsules, weights, scale, threads=threads)
        return kernels.route(votes, ITERATIONS, out=out, threads=threads)

    layers = {
        "NumPy float32": partial(_capsule_layer, capsules, matrices),
        "ONNX Runtime float32": layer and partial(layer, capsules=capsules, matrices=matrices),
    }
    yield Case(
        f"int8 votes and routing {INPUTS}x{DIMENSIONS} to {CLASSES}x{COMPONENTS}", vote_and_route, weights, layers, 0.01
    )


def _inside(grey: np.ndarray, down: int, across: int) -> np.ndarray:
    height, width = grey.shape
    return grey[1 + down : height - 1 + down, 1 + across : width - 1 + across]


def _eight_compares(cv2: Any, grey: np.ndarray) -> Run:
    centre = _inside(grey, 0, 0)
    mask = np.empty_like(centre)

    def run() -> np.ndarray:
        inside = _inside(codes := np.zeros_like(grey), 0, 0)
        for bit, place in enumerate(SQUARE):
            cv2.compare(_inside(grey, *place), centre, cv2.CMP_GE, mask)
            cv2.bitwise_or(inside, cv2.bitwise_and(mask, 1 << bit, mask), inside)
        return codes

    return run


def _contrast(cv2: Any, grey: np.ndarray) -> Run:
    def run() -> np.ndarray:
        mean, std = (value.item() for value in cv2.meanStdDev(grey))
        out = np.subtract(grey, np.float32(mean), dtype=np.float32)
        return np.multiply(out, np.float32(1 / std), out=out)

    return run


def _acsf(cv2: Any, grey: np.ndarray) -> Run:
    weights = cv2.getGaussianKernel(5, 1.0, cv2.CV_32F)

    def run() -> np.ndarray:
        mean, std = (value.item() for value in cv2.meanStdDev(grey))
        return cv2.sepFilter2D(grey, cv2.CV_32F, weights / std, weights, delta=-mean / std)

    return run


def _resize_normalize(cv2: Any, rgb: np.ndarray, size: tuple[int, int], mean: np.ndarray, std: np.ndarray) -> Run:
    small = np.empty((*size, 3), np.uint8)
    gain, offset = (1 / (255 * std))[:, None, None], (mean / std)[:, None, None]

    def run() -> np.ndarray:
        planes = cv2.resize(rgb, size[::-1], small, interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
        out = planes.astype(np.float32, order="C")
        return np.subtract(np.multiply(out, gain, out=out), offset, out=out)

    return run


def _squash(s: np.ndarray) -> np.ndarray:
    squares = np.einsum("...d,...d->...", s, s)[..., None]
    return s * (np.sqrt(squares) / (1 + squares))


def _capsule_layer(capsules: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    votes = (capsules[:, None] @ matrices).reshape(INPUTS, CLASSES, COMPONENTS).swapaxes(0, 1)
    logits = np.zeros((CLASSES, 1, INPUTS), np.float32)
    for iteration in range(1, ITERATIONS + 1):
        couplings = np.exp(logits - logits.max(axis=0))
        outputs = _squash((couplings / couplings.sum(axis=0)) @ votes)
        if iteration < ITERATIONS:
            logits += outputs @ votes.swapaxes(1, 2)
    return outputs[:, 0]
