"""Identities from boxes alone: our three ways to link a sequence, and the peers'."""

from types import SimpleNamespace

import numpy as np

from benchmarks.harness import peer_module
from benchmarks.suites import data_folder
from fasttrack import BoxTracker, Detections
from fasttrack.evaluation.detection.sequences import find_sequences, linked_boxes, scores_by_kind
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.linking.model import TrackModel
from fasttrack.linking.runs import link_offline, link_online

SPARSE_RATE = 5
PEERS = ("ByteTrackTracker", "OCSORTTracker", "BoTSORTTracker")
PEER_THRESHOLDS = (0.4, 0.6)


def sequences(split):
    return find_sequences(data_folder() / "boxes" / split)


def offline(sequence, model=None):
    return linked_boxes(link_offline(sequence.saved.table(), model or TrackModel()))


def sparse(sequence, model=None):
    return offline(sequence.thinned(SPARSE_RATE), model)


def online(sequence, model=None):
    return linked_boxes(link_online(sequence.saved.table(), model or TrackModel()))


def as_given(sequence):
    """`BoxTracker.update`'s own result: the detector's boxes, with none added or moved."""
    tracker = BoxTracker(frame_rate(sequence))
    frames = zip(by_frame(sequence), sequence.saved.frames["camera"], strict=True)
    return BoxTable.from_frames(tracker.update(found, camera=camera) for found, camera in frames)


def frame_rate(sequence):
    return 1 / sequence.saved.frames["seconds"][0]


def by_frame(sequence):
    rows = sequence.saved.detections
    table = BoxTable.of(rows["position"], rows["xyxy"], rows["confidence"])
    frames = table.to_frames(len(sequence.saved.frames))
    return [Detections(found.xyxy, found.confidence) for found in frames]


def for_supervision(found):
    return peer_module("supervision").Detections(found.xyxy, None, found.confidence, found.class_id)


def new_peer(name, threshold, fps):
    activation = {} if name == "OCSORTTracker" else {"track_activation_threshold": threshold + 0.1}
    kind = getattr(peer_module("trackers"), name)
    return kind(high_conf_det_threshold=threshold, frame_rate=fps, **activation)


def peer_boxes(sequence, name, threshold, interval=1):
    """A peer on every so many frames. BoT-SORT is given the camera's motion."""
    tracker, results = new_peer(name, threshold, frame_rate(sequence) / interval), []
    motion, picture = np.eye(3), np.zeros((8, 8, 3), np.uint8)
    tracker.cmc = SimpleNamespace(estimate=lambda *_: motion[:2].astype(np.float32))
    for index, found in enumerate(by_frame(sequence)):
        motion = (
            np.vstack([sequence.saved.frames["camera"][index].reshape(2, 3), (0, 0, 1)]) @ motion
        )
        if index % interval:
            results.append(None)
            continue
        pictures = [picture] if name == "BoTSORTTracker" else []
        results.append(tracker.update(for_supervision(found), *pictures))
        motion = np.eye(3)
    return tracked_boxes(results)


def tracked_boxes(results):
    """A table of a peer's results, which are None where it did not run."""
    kept = [each and each[each.tracker_id >= 0] for each in results]
    return BoxTable.from_frames(
        Detections(each.xyxy, tracker_id=each.tracker_id) if each else Detections.empty()
        for each in kept
    )


def with_holes_filled(boxes, longest):
    """The peers' offline mode: holes of up to that many frames get straight lines."""
    parts = []
    for number in np.unique(boxes.tracker_id):
        track = boxes[boxes.tracker_id == number]
        frames = np.arange(track.frame[0], track.frame[-1] + 1)
        after = track.frame.searchsorted(frames)
        is_short = track.frame[after] - track.frame[np.maximum(after - 1, 0)] <= longest + 1
        frames = frames[is_short | (track.frame[after] == frames)]
        xyxy = np.column_stack([np.interp(frames, track.frame, side) for side in track.xyxy.T])
        parts.append(BoxTable.of(frames, xyxy, tracker_id=number))
    return BoxTable.concatenate(parts, [0] * len(parts)) if parts else boxes


def hota_by_kind(chosen, method):
    return {kind: scores["hota"] for kind, scores in scores_by_kind(chosen, method).items()}


def describe(scores):
    kinds = ", ".join(f"{kind} {score:.3f}" for kind, score in scores.items())
    return f"{np.mean(list(scores.values())):.3f} ({kinds})"
