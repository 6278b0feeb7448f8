import itertools

import numpy as np
import pytest

from edgeinfer import EdgeinferError
from edgeinfer.sources import mjpeg
from edgeinfer.sources.mjpeg import one_picture, split_jpegs

BOUNDARY = b"--frame\r\nContent-Type: image/jpeg\r\n\r\n"


def with_thumbnail(jpeg):
    return jpeg[:2] + b"\xff\xe1" + (len(jpeg[:700]) + 4).to_bytes(2) + jpeg[:700] + b"\xff\xd9" + jpeg[2:]


@pytest.mark.parametrize("seed", range(20))
def test_whole_frames_come_out_however_the_bytes_arrive(footage, seed):
    rng, stream, expected = np.random.default_rng(seed), b"", []
    for jpeg in footage.jpegs[:6]:
        kind = rng.choice(["whole", "thumbnail", "cut"])
        sent = {"whole": jpeg, "thumbnail": with_thumbnail(jpeg), "cut": jpeg[: len(jpeg) // 2]}[kind]
        stream += BOUNDARY * int(rng.integers(2)) + sent + b"\r\n"
        expected += [sent] * (kind != "cut")
    cuts = [0, *np.cumsum(rng.choice([1, 2, 3, 700, 9000], 500)).tolist(), 10**9]
    assert list(split_jpegs(stream[a:b] for a, b in itertools.pairwise(cuts))) == expected


def test_noise_never_hangs_it():
    rng = np.random.default_rng(0)
    alphabet = np.frombuffer(b"\xff\xff\xff\xd8\xd9\xda\xe0\x00\x00\x02", np.uint8)
    frames = [frame for _ in range(300) for frame in split_jpegs([rng.choice(alphabet, 300).tobytes()])]
    assert frames
    assert all(frame.startswith(b"\xff\xd8") and frame.endswith(b"\xff\xd9") for frame in frames)


@pytest.mark.parametrize("opening", [b"\xff\xd8\xff\xda", b"--frame"])
def test_endless_bytes_are_refused(monkeypatch, opening):
    monkeypatch.setattr(mjpeg, "MAX_FRAME_BYTES", 2**20)
    with pytest.raises(EdgeinferError, match="limit of 1 MB"):
        one_picture(itertools.chain([opening], itertools.repeat(bytes(4096))), "the camera")


def test_a_stream_given_as_a_snapshot_gives_its_first_frame(footage):
    assert one_picture(itertools.cycle([BOUNDARY, footage.jpegs[0]]), "the camera") == footage.jpegs[0]
