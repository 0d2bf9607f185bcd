"""To and from `supervision.Detections`."""

from fasttrack.core.supervision import from_supervision as from_supervision
from fasttrack.core.supervision import to_supervision as to_supervision
