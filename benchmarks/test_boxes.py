"""IoU and NMS against cython_bbox, powerboxes and lsnms."""

import importlib.util

import numpy as np
import pytest

import fasttrack as ft
from benchmarks.harness import peer_module


def clustered_boxes(count, seed=0):
    """Clusters of ten, as a detector gives them, at one density whatever the count."""
    rng = np.random.default_rng(seed)
    clusters = max(count // 10, 1)
    centres = rng.uniform(0, 100 * np.sqrt(clusters), (clusters, 2)) + 100
    halves = rng.uniform(10, 40, (clusters, 2))
    boxes = np.hstack([centres - halves, centres + halves]).repeat(10, axis=0)[:count]
    return rng.permutation(boxes + rng.normal(0, 2, boxes.shape)), rng.uniform(0.1, 1, count)


@pytest.mark.parametrize("count", [10, 100, 1000])
def test_iou(compare, count):
    overlaps = peer_module("cython_bbox").bbox_overlaps
    (a, _), (b, _) = clustered_boxes(count), clustered_boxes(count, seed=1)
    # cython_bbox counts both edges as inside, so its boxes end one pixel earlier.
    inclusive_a, inclusive_b = a - [0, 0, 1, 1], b - [0, 0, 1, 1]
    error = np.abs(ft.box_iou(a, b) - overlaps(inclusive_a, inclusive_b)).max()
    peers = {"cython_bbox": lambda: overlaps(inclusive_a, inclusive_b)}
    compare(f"box_iou {count}x{count}", lambda: ft.box_iou(a, b), peers, f"differs by {error:.0e}")


@pytest.mark.parametrize("count", [10, 100, 1000, 10_000, 100_000])
def test_nms(compare, count):
    powerboxes = peer_module("powerboxes")
    boxes, scores = clustered_boxes(count)
    peers = {"powerboxes rtree": lambda: powerboxes.rtree_nms(boxes, scores, 0.5, 0.0)}
    if count <= 10_000:  # It is quadratic.
        peers["powerboxes"] = lambda: powerboxes.nms(boxes, scores, 0.5, 0.0)
    if importlib.util.find_spec("lsnms"):
        lsnms = peer_module("lsnms")
        peers["lsnms"] = lambda: lsnms.nms(boxes, scores, iou_threshold=0.5)
    same = set(ft.nms(boxes, scores, 0.5)) == set(peers["powerboxes rtree"]())
    accuracy = "same boxes" if same else "OTHER BOXES"
    compare(f"nms of {count}", lambda: ft.nms(boxes, scores, 0.5), peers, accuracy)
