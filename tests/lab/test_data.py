"""Images, folders and manifests as labs save them."""

import io

import cv2
import numpy as np
import pytest
from edgeinfer_export.lab import dataset, measures, samples
from PIL import Image

from edgeinfer import EdgeinferError
from edgeinfer.sources.specimens import pages
from tests.support.specimens import patch, write_classes

RGB = patch(1, np.random.default_rng(0), 48)[:40]


def saved(image, kind="TIFF", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def turned():
    (tags := Image.Exif())[274] = 6
    return saved(Image.fromarray(np.rot90(RGB)), "PNG", exif=tags)


@pytest.mark.parametrize(
    ("data", "depth"),
    [
        (saved(Image.fromarray(RGB).convert("CMYK")), None),
        (saved(Image.fromarray(RGB).convert("RGBA"), "PNG"), None),
        (saved(Image.fromarray(RGB), compression="tiff_lzw"), None),
        (turned(), None),
        (cv2.imencode(".tif", RGB[..., ::-1].astype(np.uint16) * 257)[1].tobytes(), None),
        (cv2.imencode(".tif", RGB[..., ::-1].astype(np.uint16) << 4)[1].tobytes(), 12),
        (cv2.imencode(".png", RGB[..., ::-1].astype(np.uint16) << 2)[1].tobytes(), 10),
    ],
    ids=["CMYK", "alpha", "LZW", "EXIF", "16 bits", "12 bits", "10 bits"],
)
def test_every_way_of_saving_gives_the_same_pixels(data, depth):
    [(page, rgb)] = pages(data, depth)
    assert page is None
    assert np.array_equal(rgb, RGB)


def test_a_dim_image_stays_dim_and_a_wrong_depth_is_named():
    dim = saved(Image.fromarray(np.arange(0, 1024, 16, dtype=np.uint16).reshape(8, 8)))
    assert next(pages(dim, 12))[1].max() == 63
    with pytest.raises(EdgeinferError, match="does not fit the bit depth of 9"):
        next(pages(dim, 9))


def test_each_page_is_an_image():
    stack = saved(Image.fromarray(RGB), save_all=True, append_images=[Image.fromarray(RGB[::-1])])
    assert [(page, rgb[0].tolist()) for page, rgb in pages(stack)] == [(1, RGB[0].tolist()), (2, RGB[-1].tolist())]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,patient\na/1.png,tumour,p1\na/2.png,tumour,p1\n",
        "\ufeffPath;Label;Patient ID\r\na\\1.png;tumour;P1\r\n;;\r\na\\2.png;Tumour ;p1",
        'Study 7\n\npath\tlabel\tpatient\tnote\n"a/1.png"\ttumour\tp1\t"x, y"\na/2.png\ttumour\tp1\n',
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    (tmp_path / "a").mkdir()
    for name in "12":
        (tmp_path / f"a/{name}.png").touch()
    (tmp_path / "manifest.csv").write_bytes(text.encode())
    assert samples.read_samples(tmp_path) == [samples.Sample(tmp_path / f"a/{n}.png", "tumour", "p1") for n in "12"]


@pytest.mark.parametrize("seed", range(4))
def test_patients_and_duplicates_stay_within_one_part(tmp_path, seed):
    root = write_classes(tmp_path)
    Image.open(root / "tumour/tumour0/0.png").save(root / "tumour/tumour7/copy.jpg", quality=90)
    data = dataset.load(samples.read_samples(root), ["normal", "tumour"], 32, None, seed)
    parts = {(sample.group, part) for sample, part in zip(data.samples, data.split, strict=True)}
    assert len(parts) == len(dict(parts)) == 24
    assert (len(data.copies), data.leaks, dict(parts)["tumour0"]) == (1, [], dict(parts)["tumour7"])


def test_a_duplicate_across_stated_splits_is_reported(tmp_path):
    rng = np.random.default_rng(0)
    for part in samples.SPLITS:
        for kind, label in enumerate("ab"):
            (tmp_path / part / label).mkdir(parents=True)
            Image.fromarray(patch(kind, rng)).save(tmp_path / part / label / "1.png")
    Image.open(tmp_path / "train/b/1.png").save(tmp_path / "test/b/2.bmp")
    data = dataset.load(samples.read_samples(tmp_path), ["a", "b"], 32, None, 0)
    assert [sorted(data.split[list(pair)]) for pair in data.leaks] == [["test", "train"]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("benign/notes.txt", b"", "the class benign is empty"),
        ("tumour/broken.png", b"\x89PNG", "broken.png: not an image"),
        ("manifest.csv", b"path,class\n", "the columns path and label"),
        ("manifest.csv", b"path,label\nlost.png,a\n", "line 2: there is no lost.png"),
    ],
)
def test_bad_data_is_named_before_training(cli, tmp_path, name, content, words):
    root = write_classes(tmp_path / "data", 6)
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(content)
    assert cli("train", "capsnet", root, "-o", tmp_path / "m.eim", "--work", tmp_path / "runs").failed_with(words)
    assert not (tmp_path / "runs").exists()


def test_the_measures_of_a_known_confusion_matrix():
    truth, predicted = np.repeat([1, 1, 0], [25, 2, 199]), np.repeat([1, 0, 0], [25, 2, 199])
    found = list(measures.of_class(truth, np.eye(2)[predicted], 1).values())
    assert found[:5] == pytest.approx([1, 25 / 27, 1, 224 / 226, 50 / 52])
    assert measures.overall(truth, np.eye(2)[predicted])["balanced_accuracy"] == pytest.approx((25 / 27 + 1) / 2)
