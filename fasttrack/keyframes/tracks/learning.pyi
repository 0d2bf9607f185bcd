from collections.abc import Sequence

from fasttrack.keyframes.tracks.table import Observations, Tracks

def learn(tracks: Tracks, seen: Observations, frame_shape: Sequence[int]) -> None: ...
