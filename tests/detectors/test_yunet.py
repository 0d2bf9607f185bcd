import numpy as np
import pytest
from PIL import Image

from fasttrack import box_iou, load_detector, read_frames

pytestmark = pytest.mark.slow


@pytest.fixture
def faces(shared, monkeypatch):
    monkeypatch.setenv("FASTTRACK_MODELS", str(shared / "models"))
    return load_detector("faces", "face")


def test_it_finds_what_opencv_finds(faces, shared):
    cv2 = pytest.importorskip("cv2")
    [frame] = read_frames(shared / "data/multi/train/MOT16-11/video.mp4", 120, 121)
    _, rows = cv2.FaceDetectorYN.create(str(faces.network.path), "", (1920, 1080), 0.6).detect(
        frame
    )
    found, expected = faces(frame), np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
    ious = box_iou(expected, found.xyxy)
    assert ious.max(axis=1).min() > 0.85
    assert found.confidence[ious.argmax(axis=1)] == pytest.approx(rows[:, -1], abs=0.03)


@pytest.mark.parametrize("side", [36, 1080])
def test_faces_from_20_pixels_to_most_of_a_1080p_frame(faces, shared, side):
    [source] = read_frames(shared / "data/short/test/tld_david/video.mp4", 299, 300)
    frame = np.full((1080, 1920, 3), 90, np.uint8)
    frame[:side, 400 : 400 + side] = Image.fromarray(source[55:185, 95:225]).resize((side, side))
    found = faces(frame)
    assert (found.labels[0], found.confidence[0] > 0.6) == ("face", True)
    assert found.xyxy[0, 2] - found.xyxy[0, 0] == pytest.approx(0.5 * side, rel=0.25)
