"""Give ByteTrack boxes on every frame while the detector runs on one in five.

python examples/bytetrack_filling.py VIDEO [DETECTOR]
"""

import sys

from trackers import ByteTrackTracker

import fasttrack as ft
from fasttrack.compat.filling import FrameFiller
from fasttrack.compat.supervision import to_supervision

detector = ft.load_detector(*sys.argv[2:])
filler, bytetrack = FrameFiller(), ByteTrackTracker()
ids = set()
for index, frame in enumerate(ft.read_frames(sys.argv[1])):
    found = to_supervision(detector(frame)) if index % 5 == 0 else None
    tracked = bytetrack.update(filler.update(frame, found))
    ids.update(tracked.tracker_id[tracked.tracker_id >= 0])
print("tracks:", len(ids))
