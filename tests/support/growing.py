import numpy as np


def growing(frames, stops_at=None, seed=0):
    """Drawn frames of an orange wall that rises on a moving bed, under a head that goes to and fro."""
    rng = np.random.default_rng(seed)
    room = np.kron(rng.uniform(50, 130, (15, 20, 1)), np.ones((8, 8, 3)))
    for at in range(frames):
        picture, height = room.copy(), 1 + min(at, stops_at or at)
        left, head = rng.integers(45, 60), rng.integers(20, 120)
        picture[110 - height : 110, left : left + 50] = (230, 120, 30)
        picture[: 108 - at, head : head + 16] = 25
        yield np.clip(picture * rng.normal(1, 0.03) + rng.normal(0, 2, picture.shape), 0, 255).astype(np.uint8)
