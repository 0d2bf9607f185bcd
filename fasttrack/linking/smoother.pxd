# An object on one frame, as the smoother guesses it.

from fasttrack.linking.tracklets cimport FILTERS

cdef enum:
    LINE = FILTERS
    PATH = FILTERS + 1
    GUESSES = FILTERS + 2
    WIDTH = 56
    HIDDEN = 15
    DOUBLED = 16


cdef struct Place:
    double track, frame  # Rows of the tracklets and of the moments.
    double position
    double source  # The serial of the nearest detection.
    double confidence, is_detected, is_bridged, is_missed, score
    double box[4]  # The likeliest guess.
    double level, support  # The object's mean level, and how firmly detections hold it here.
    double limits[4]  # The xyxy that the box is cut to.
    double guesses[GUESSES][4]  # As a `Filter` has its values.
    float features[WIDTH]
