import contextlib
import gzip
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack.evaluation.datasets.stills import open_photos
from fasttrack.evaluation.matching import pairs as data
from fasttrack.evaluation.matching.scoring import Outcomes, evaluate_matchers, run_matcher
from fasttrack.io.images import write_image
from tests.scenes import sprite, texture

HEADER = struct.pack(">4I", 0x803, 6, 28, 28)
DIGITS = np.zeros((6, 28, 28), np.uint8)
DIGITS[:, 10:18, 10:18] = 200


def table(report):
    return {entry.name: entry.scores for entry in report.entries}


def test_mnist_gives_the_papers_sets_and_the_controls(tmp_path):
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(HEADER + DIGITS.tobytes()))
    scores = table(evaluate_matchers(tmp_path, ["mtm", "agent"], limit=4))
    assert len(scores) == 8
    assert scores["mtm (transformed)"]["windows"] == 2809
    assert scores["mtm (transformed)"]["sr50"] == 1
    assert scores["agent (three-digit, shuffled)"]["windows"] == 6
    assert scores["agent (cluttered)"]["pairs"] == 4


def test_digit_pairs_are_seeded_and_centred_on_their_boxes():
    pairs = list(data.digit_pairs(DIGITS, "transformed"))
    for pair, again in zip(pairs, data.digit_pairs(DIGITS, "transformed"), strict=True):
        np.testing.assert_array_equal(pair.reference, again.reference)
        y, x = np.average(np.indices((80, 80)).reshape(2, -1), 1, pair.reference.ravel()) + 0.5
        np.testing.assert_allclose((x, y), pair.xyxy.reshape(2, 2).mean(axis=0), atol=0.1)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("", HEADER + b"123", "cut short"),
        ("", b"<html>Not found</html>", "does not hold"),
        ("", struct.pack(">4I", 0x803, 2**31, 28, 28), "does not hold"),
        (".gz", gzip.compress(HEADER + DIGITS.tobytes(), mtime=0)[:40], "damaged"),
        (".gz", b"", "damaged"),
    ],
)
def test_damaged_mnist_is_named(tmp_path, name, contents, message):
    (tmp_path / f"t10k-images-idx3-ubyte{name}").write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        data.read_mnist(tmp_path, "test")


@given(place=st.integers(0, 60), noise=st.binary(max_size=8))
def test_mnist_reader_fails_only_with_value_errors(tmp_path, place, noise):
    whole = gzip.compress(HEADER + DIGITS.tobytes(), mtime=0)
    damaged = whole[:place] + noise + whole[place + len(noise) :]
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(damaged)
    with contextlib.suppress(ValueError):
        np.testing.assert_array_equal(data.read_mnist(tmp_path, "test"), DIGITS)


def test_the_last_fifth_of_each_label_is_tested_with_queries_from_other_photos(tmp_path):
    rows = ["image,label,x,y,w,h"]
    with zipfile.ZipFile(tmp_path / "logos.zip", "w") as archive:
        for index in range(20):
            image = texture(120, 80, index)
            image[8:72, 2 * index : 2 * index + 64] = sprite(index % 2)
            image[8, 2 * index] = index
            write_image(tmp_path / "photo.png", image)
            archive.write(tmp_path / "photo.png", f"logos/images/{index:02}.png")
            rows.append(f"{index:02}.png,{'ab'[index % 2]},{2 * index},8,64,64")
        archive.writestr("logos/boxes.csv", "\n".join(rows))
    with open_photos(tmp_path / "logos.zip") as photos:
        training, test = data.split_photos(photos)
        sources = [(pair.name[:2], pair.query[0, 0, 0]) for pair in data.photo_pairs(test)]
    assert [photo.name for photo in training] == [f"{index:02}.png" for index in range(16)]
    assert sources == [("16", 18), ("18", 16), ("17", 19), ("19", 17)]
    assert (
        table(evaluate_matchers(tmp_path / "logos.zip", ["zncc"]))["zncc (held out)"]["sr50"] == 1
    )


def test_box_pairs_are_matched_by_frame_number_and_count_from_one(tmp_path):
    for number, video in enumerate(["Crossing", "jogging-1"]):
        for part, x in ((1, 10), (2, 30)):
            image = texture(120, 80, part)
            image[8:72, x : x + 64] = sprite()
            write_image(tmp_path / f"pair{number}_frm{part}_{video}_00{x}.jpg", image)
            (tmp_path / f"pair{number}_frm1_{video}_00{x}.txt").write_text(f"{x + 1},9,64,64")
    assert next(data.read_box_pairs(tmp_path)).xyxy.tolist() == [[30, 8, 94, 72]]
    scores = table(evaluate_matchers(tmp_path, ["zncc"]))
    assert [(s["auc"], s["pairs"]) for s in scores.values()] == [(1, 2), (1, 1)]


def test_auc_is_the_mean_over_twenty_thresholds():
    scores = Outcomes(["a", "b"], np.array([0.52, 0]), np.ones(2), np.ones(2)).scores()
    assert (scores["auc"], scores["sr50"]) == (pytest.approx(11 / 40), 0.5)


def test_flat_queries_fail_and_oversized_ones_are_shrunk():
    image, box = texture(40, 30), np.array([[0.0, 0, 40, 30]])
    pairs = [data.Pair("", query, image, box) for query in (image * 0, texture(80, 60))]
    assert run_matcher(pairs, "zncc").iou.tolist() == [0, 1]
    with pytest.raises(ValueError, match="colour"):
        run_matcher(pairs[1:], "zncc,colour=1")


def test_zncc_scores_as_opencv_does_on_the_bbs_pairs(shared):
    scores = table(evaluate_matchers(shared / "data/templates/bbs", ["zncc"]))
    assert scores["zncc (all)"]["auc"] == pytest.approx(0.449, abs=0.003)


@pytest.mark.slow
def test_bbs_and_ddis_keep_their_accuracy(shared):
    scores = table(evaluate_matchers(shared / "data/templates/bbs", ["bbs", "ddis"]))
    assert scores["bbs (all)"]["auc"] >= 0.53
    assert scores["ddis (all)"]["auc"] >= 0.62
