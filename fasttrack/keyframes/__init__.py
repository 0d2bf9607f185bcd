"""Video detection: run the detector on keyframes, and track in between.

Yao, Fang, Shen, Wan and Yang, "Video Object Detection via Object-level Temporal Aggregation",
ECCV 2020.
"""
