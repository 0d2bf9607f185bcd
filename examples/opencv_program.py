"""An OpenCV tracking program in which only the import has changed.

python examples/opencv_program.py VIDEO X,Y,W,H
"""

import sys

import fasttrack.compat.opencv as cv2  # Was: import cv2

capture = cv2.VideoCapture(sys.argv[1])
box = tuple(map(int, sys.argv[2].split(",")))

tracker = cv2.TrackerKCF_create()
_, frame = capture.read()
tracker.init(frame, box)
while (frame := capture.read()[1]) is not None:
    ok, box = tracker.update(frame)
    if ok:
        cv2.rectangle(frame, box, (0, 255, 0), 2)
print("last box:", *box)
