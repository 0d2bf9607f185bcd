"""How a `VideoDetector` builds the loop of each video, in a form that other processes can take."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fasttrack import __version__
from fasttrack.core.arrays import Array
from fasttrack.core.detections import Detections
from fasttrack.core.fingerprint import fingerprint
from fasttrack.core.protocols import Detector
from fasttrack.detectors import checked_detections, merge_classes
from fasttrack.keyframes.aggregators import create_aggregator
from fasttrack.keyframes.crops import CropDetector
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.options import Options
from fasttrack.keyframes.schedulers import HeuristicScheduler, PacedScheduler, create_scheduler
from fasttrack.linking.checks import check_boxes
from fasttrack.linking.model import TrackModel
from fasttrack.linking.online import OnlineLinker
from fasttrack.models.store import shipped_models

# Below this, a missed object costs more than a call, so every keyframe gets a whole look.
RECALL_FIRST_CONFIDENCE = 0.2
# What a call of a light detector costs in a file, where it costs 1 online.
FILE_CALL_PRICE = 1.5


@dataclass
class LoopFactory:
    """A `VideoDetector`'s options and its detector. Calling it gives a new loop."""

    options: Options
    detector: Detector
    call_price: float = 1.0

    def __call__(self, totals: Totals, first_frame: int = 0) -> KeyframeLoop:
        options = self.options
        scheduler = create_scheduler(
            options.scheduler, options.interval, options.effort, self.call_price
        )
        size = getattr(self.detector, "input_size", None) or options.size
        model = options.linker
        # A schedule that the user fixed is a promise to look at the whole frame.
        is_adaptive = isinstance(scheduler, HeuristicScheduler) and options.interval is None
        detector = CropDetector(
            partial(self._detect, totals),
            size,
            options.region,
            options.crops,
            wrapped=self.detector,
            reuse=is_adaptive and options.confidence >= RECALL_FIRST_CONFIDENCE,
            first_frame=first_frame,
        )
        return KeyframeLoop(
            detector,
            OnlineLinker(
                model if isinstance(model, TrackModel) else TrackModel(model),
                options.memory,
                options.confidence,
            ),
            options.tracker,
            scheduler if options.fps is None else PacedScheduler(options.fps),
            create_aggregator(options.aggregator),
            options.confidence,
            totals,
            options.region,
        )

    @property
    def may_be_split(self) -> bool:
        """Whether a video may be observed in segments. A user's own part sees it whole."""
        parts = (self.options.scheduler, self.options.aggregator)
        return all(isinstance(part, str) for part in parts) and self.options.fps is None

    def for_files(self) -> LoopFactory:
        """The same for a file, where hindsight makes up for longer gaps."""
        return replace(self, call_price=getattr(self.detector, "CALL_PRICE", FILE_CALL_PRICE))

    def for_photographs(self) -> LoopFactory:
        """The same for unrelated pictures, of which nothing is known but their detections."""
        options = replace(self.options, aggregator="none", crops=bool(self.options.crops))
        return LoopFactory(options, self.detector)

    def fingerprint(self) -> str:
        """A digest of all that decides what is observed on a given video.

        Raises:
            ValueError: The detector is a function, of which that cannot be told.
        """
        detector: Any = self.detector
        if not hasattr(detector, "spec"):
            raise ValueError("only a run whose detector is a name or a file can be resumed")
        options = self.options
        chosen = (options.scheduler, options.aggregator, options.linker)
        files = [Path(name) for name in chosen if isinstance(name, str) and os.path.isabs(name)]  # noqa: PTH117
        files += [detector.network.path, *shipped_models()]
        how = detector.spec, detector.confidence, detector.network.runtime
        return fingerprint(__version__, options, how, files)

    def _detect(self, totals: Totals, image: Array) -> Detections:
        found = checked_detections(self.detector(image), totals.class_names)
        totals.class_names = found.class_names
        check_boxes(found.xyxy, found.confidence, is_probability=True)
        return merge_classes(found)
