import numpy as np
import pytest

from fasttrack import Detections
from fasttrack.detectors import checked_detections, load_detector, merge_classes
from fasttrack.detectors.classes import COCO_NAMES

BOX, NEARLY = [10, 10, 90, 50], [12, 11, 91, 50]


def coco(*rows):
    labels, confidence, xyxy = zip(*rows, strict=True)
    return Detections(xyxy, confidence, list(map(COCO_NAMES.index, labels)), class_names=COCO_NAMES)


def test_the_strongest_label_of_a_van_wins():
    found = coco(("car", 0.5, BOX), ("truck", 0.7, NEARLY), ("bus", 0.2, BOX))
    assert merge_classes(found) == found[1]


def test_classes_without_names_merge_too():
    assert merge_classes(Detections([BOX, NEARLY], [0.4, 0.6], [2, 7])).class_id.tolist() == [7]


@pytest.mark.parametrize("thing", ["bicycle", "motorcycle", "horse", "backpack", "chair"])
def test_a_person_and_what_they_ride_or_carry_stay_two(thing):
    for strong, weak in (("person", thing), (thing, "person")):
        assert len(merge_classes(coco((strong, 0.9, BOX), (weak, 0.5, NEARLY)))) == 2


def test_a_rider_has_one_bicycle():
    found = coco(("person", 0.9, BOX), ("motorcycle", 0.4, NEARLY), ("bicycle", 0.6, NEARLY))
    assert merge_classes(found).labels == ["person", "bicycle"]


def test_neighbours_and_boxes_of_one_class_stay():
    found = coco(("car", 0.9, BOX), ("car", 0.8, NEARLY), ("truck", 0.7, [40, 10, 120, 50]))
    assert merge_classes(found) == found


def test_a_box_that_was_merged_away_takes_no_other_with_it():
    rows = [
        (name, 0.9 - step / 10, [10 * step, 0, 80 + 10 * step, 40])
        for step, name in enumerate(["car", "truck", "bus"])
    ]
    assert merge_classes(coco(*rows)).labels == ["car", "bus"]


def test_a_chosen_class_still_gets_the_van(canned_model):
    output = np.zeros((1, 84, 189))
    output[0, :4, :2] = np.transpose([[40, 40, 30, 20], [41, 40, 30, 20]])
    output[0, [4 + 2, 4 + 7], [0, 1]] = 0.5, 0.7
    path, frame = canned_model({"output0": output}, (1, 3, 96, 96)), np.zeros((96, 96, 3), np.uint8)
    assert load_detector(path)(frame).labels == ["truck"]
    assert load_detector(path, "car,truck")(frame).labels == ["truck"]
    assert load_detector(path, "car")(frame).labels == ["car"]


def test_anything_else_than_detections_is_refused():
    with pytest.raises(TypeError, match="must return Detections, got ndarray"):
        checked_detections(np.zeros((1, 6)))


@pytest.mark.parametrize("numbered", [True, False])
def test_names_from_supervision_last(numbered):
    sv = pytest.importorskip("supervision")
    from fasttrack.compat.supervision import from_supervision

    def result(*labels):
        class_id = np.array([COCO_NAMES.index(label) for label in labels], int)
        boxes, data = np.tile(BOX, (len(labels), 1)), {"class_name": np.array(labels, str)}
        return from_supervision(
            sv.Detections(boxes, class_id=class_id if numbered else None, data=data)
        )

    names, ids = None, {}
    frames = [("truck",), ("car", "truck"), ("car",), (), ("bus", "truck")]
    for labels in frames:
        found = checked_detections(result(*labels), names)
        names = found.class_names
        assert found.labels == list(labels)
        for label, number in zip(labels, found.class_id, strict=True):
            assert ids.setdefault(label, number) == number
        assert all(names[number] == label for label, number in ids.items())
    trucks = load_detector(lambda labels: result(*labels), "truck")
    assert [len(trucks(labels)) for labels in frames] == [1, 1, 0, 0, 1]


def test_supervisions_detections_are_taken_with_their_masks_and_data():
    sv = pytest.importorskip("supervision")
    from fasttrack.compat.supervision import to_supervision

    masks = np.arange(4)[:, None, None] == np.arange(12).reshape(3, 4)
    theirs = sv.Detections(
        np.array([[0, 0, 40, 20], [0, 0, 41, 20], [60, 0, 70, 30], [80, 0, 90, 9]], float),
        masks,
        np.array([0.5, 0.6, 0.9, 0.9]),
        np.array([2, 7, 2, 0]),
        data={"class_name": ["car", "truck", "car", "person"], "outline": [[1], [2, 3], [4], []]},
    )
    found = merge_classes(load_detector(lambda frame: theirs, "car,truck")(None))
    assert found.labels == ["truck", "car"] and found.data["outline"].tolist() == [[2, 3], [4]]
    np.testing.assert_array_equal(to_supervision(found).mask, masks[1:3])
