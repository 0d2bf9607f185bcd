from fasttrack.linking.tracklets cimport PathPoint


cdef struct Followed:
    PathPoint point
    double anchor[4]  # The detection that the tracker started on.
    double velocity[2]  # In pixels a second, apart from the camera's motion.
    double growth  # Of the logarithm of the size, in a second.
    double track, member  # Its rows among the linker's tracks and among the trackers.
    double confidence, hits, class_id
    double age, wait  # The seconds since that detection, and since the tracker last ran.
    double is_stationary  # Nothing in its box changed on this frame,
    double is_unchanged  # or on any since that detection.
    double surprise  # The tracker's last correction, in sides.
