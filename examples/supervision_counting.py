"""Count the objects that cross the middle of the picture, with supervision's LineZone.

python examples/supervision_counting.py VIDEO [DETECTOR]
"""

import sys

import supervision as sv

import fasttrack as ft
from fasttrack.compat.supervision import to_supervision

line = None
for step in ft.VideoDetector(*sys.argv[2:]).process(sys.argv[1]):
    height, width = step.frame.shape[:2]
    line = line or sv.LineZone(
        sv.Point(width / 2, 0), sv.Point(width / 2, height), [sv.Position.CENTER]
    )
    line.trigger(to_supervision(step.detections))
print("crossings:", line.in_count + line.out_count)
