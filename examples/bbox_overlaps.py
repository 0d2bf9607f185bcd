"""ByteTrack's matching step without cython_bbox.

python examples/bbox_overlaps.py
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from fasttrack.compat.cython_bbox import bbox_overlaps  # Was: from cython_bbox import ...

tracks = np.array([[0, 0, 9, 9], [50, 50, 69, 69]], float)
detections = np.array([[52, 51, 71, 70], [1, 0, 10, 9]], float)
rows, columns = linear_sum_assignment(1 - bbox_overlaps(tracks, detections))
print("matches:", *zip(rows.tolist(), columns.tolist(), strict=True))
