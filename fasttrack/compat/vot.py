"""A TraX server for the VOT toolkit: ``python -m fasttrack.compat.vot [TRACKER]``."""

from __future__ import annotations

import argparse

from fasttrack.core.extras import require
from fasttrack.core.geometry import xywh_to_xyxy, xyxy_to_xywh
from fasttrack.core.protocols import Tracker
from fasttrack.io.images import read_image
from fasttrack.trackers.registry import TRACKER_NAMES, create_tracker


def serve(tracker: Tracker, name: str = "fasttrack") -> None:
    """Answer a TraX client until it quits. TraX turns polygons and masks into rectangles.

    The confidence that long-term experiments read is the score, or 0 for a target not visible.
    """
    trax = require("trax", "vot")
    with trax.Server([trax.Region.RECTANGLE], [trax.Image.PATH], tracker_name=name) as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            frame = read_image(request.image["color"].path())
            if request.type == trax.TraxStatus.INITIALIZE:
                [(region, _)] = request.objects
                xyxy, confidence = xywh_to_xyxy(region.bounds()), 1.0
                tracker.init(frame, xyxy)
            else:
                xyxy, score, visible = tracker.update(frame)
                confidence = score if visible else 0.0
            box = trax.Rectangle.create(*xyxy_to_xywh(xyxy).tolist())
            server.status([(box, {"confidence": confidence})])


def main() -> None:
    """Serve the tracker named on the command line."""
    parser = argparse.ArgumentParser(description="Serve a tracker to the VOT toolkit over TraX.")
    parser.add_argument("tracker", nargs="?", default="kcf", choices=TRACKER_NAMES)
    name = parser.parse_args().tracker
    serve(create_tracker(name), f"fasttrack-{name}")


if __name__ == "__main__":
    main()
