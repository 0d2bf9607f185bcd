"""Sizes past which input is refused at once. Each is far above real use."""

MAX_FRAME_SIDE = 32_768
"""Pixels along either side of a frame or a crop; 8K video is 7,680."""

MAX_FRAME_PIXELS = 1 << 28
"""Pixels in a frame: eight times 8K video."""

MAX_COORDINATE = 1 << 20
"""How far a target's box may reach from the origin; float32 still resolves 1/8 pixel there."""

MAX_BOXES = 10_000_000
"""Boxes in one call of ``nms`` or on either side of ``box_iou``."""

MAX_BOX_PAIRS = 1 << 30
"""Entries of an IoU matrix: 8 GB."""

MAX_TARGETS = 10_000
"""Targets followed at once by one ``MultiTracker``."""

MAX_MODEL_BYTES = 2 << 30
"""Size of a model file: the most that ONNX stores in one."""

MAX_DETECTIONS = 2000
"""Boxes on one frame of a video; crowd scenes have a few hundred."""
