"""`link` and `BoxTracker` on saved detections, against the box trackers of `trackers`."""

import itertools
import time

import pytest

from benchmarks import boxes
from fasttrack import BoxTracker


@pytest.fixture(scope="module")
def sequences(request, data, quick):
    found = boxes.sequences(request.config.getoption("split", "test"))
    if not found:
        pytest.skip("the data folder has no boxes")
    return found[::6] if quick else found


@pytest.fixture
def best_peer(request, sequences):
    """By mode, each kind's best score of any peer at any threshold; kept until --cache-clear."""
    key = f"peers/boxes-{sequences[0].name}-{len(sequences)}"
    if (best := request.config.cache.get(key, None)) is None:
        best = {mode: {} for mode in ("online", "offline", "sparse")}
        for name, threshold in itertools.product(boxes.PEERS, boxes.PEER_THRESHOLDS):
            tables = {each.name: peer_modes(each, name, threshold) for each in sequences}
            for mode, scores in best.items():
                found = boxes.hota_by_kind(sequences, lambda s, m=mode, t=tables: t[s.name][m])
                scores |= {kind: max(score, scores.get(kind, 0)) for kind, score in found.items()}
        request.config.cache.set(key, best)
    return best


def peer_modes(sequence, name, threshold):
    fps = boxes.frame_rate(sequence)
    dense = boxes.peer_boxes(sequence, name, threshold)
    thin = boxes.peer_boxes(sequence, name, threshold, max(round(fps / boxes.SPARSE_RATE), 1))
    filled = [boxes.with_holes_filled(each, fps) for each in (dense, thin)]
    return {"online": dense, "offline": filled[0], "sparse": filled[1]}


@pytest.mark.parametrize("mode", ["offline", "sparse", "online", "as_given"])
def test_hota(compare, sequences, best_peer, mode):
    started = time.process_time()
    tables = {each.name: getattr(boxes, mode)(each) for each in sequences}
    seconds = (time.process_time() - started) / sum(len(each.saved.frames) for each in sequences)
    ours = boxes.hota_by_kind(sequences, lambda each: tables[each.name])
    theirs = best_peer.get(mode, best_peer["online"])
    compare.record(
        f"link, {mode}", seconds, {}, f"{boxes.describe(ours)} / {boxes.describe(theirs)}"
    )


def test_update(compare, sequences):
    """Both trackers get supervision's detections, and give them back."""
    chosen = [each for each in sequences if each.kind == "mot17"] or sequences[:3]
    videos = [list(map(boxes.for_supervision, boxes.by_frame(each))) for each in chosen]

    def job(make):
        def run():
            for sequence, frames in zip(chosen, videos, strict=True):
                tracker = make(boxes.frame_rate(sequence))
                for found in frames:
                    tracker.update(found)

        return run

    peers = {"ByteTrack": job(lambda fps: boxes.new_peer("ByteTrackTracker", 0.6, fps))}
    compare("BoxTracker.update", job(BoxTracker), peers, per=sum(map(len, videos)))
