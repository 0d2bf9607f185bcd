"""Labelled clips, read from the layouts in which the field's datasets are published."""

from fasttrack.evaluation.datasets.clips import Clip, MultiClip
from fasttrack.evaluation.datasets.layouts import load_clips, load_dataset, load_multi_clips

__all__ = ["Clip", "MultiClip", "load_clips", "load_dataset", "load_multi_clips"]
