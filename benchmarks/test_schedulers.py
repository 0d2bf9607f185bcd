"""The schedulers at equal total calls, on clips of people and of vehicles."""

import numpy as np
import pytest

from benchmarks import street
from benchmarks.identities import spread

SETTINGS = {
    "fixed": [{"interval": interval} for interval in (5, 6, 8)],
    "heuristic": [{"effort": effort} for effort in (1.25, 1.0, 0.8)],
    "rl": [{"effort": effort} for effort in (1.25, 1.0, 0.8)],
}


@pytest.mark.parametrize("offline", [False, True], ids=["online", "offline"])
def test_equal_calls(compare, data, yolox, offline):
    """Each scheduler's HOTA is read off its curve where `rl` lies at the usual effort."""
    streets = [street.Street(name, yolox) for name in street.SCORED]
    curves = {
        name: [
            street.run_all(streets, scheduler=name, offline=offline, **each) for each in settings
        ]
        for name, settings in SETTINGS.items()
    }
    usual, texts = curves["rl"][1], []
    for name, points in curves.items():
        gaps = np.log(list(map(street.frames_a_call, points)))
        # A line through a curve's points is steadier than the two nearest of them.
        lines = np.polyfit(gaps, [runs[..., 0].mean(axis=0) for runs in points], 1)
        texts.append(
            f"{name} {spread(np.polyval(lines, np.log(street.frames_a_call(usual)))[:, None])}"
        )
    accuracy = f"HOTA {', '.join(texts)} at 1 call in {street.frames_a_call(usual):.1f}"
    seconds = usual[..., 3].sum() / usual[..., 1].sum()
    compare.record(f"schedulers, {'offline' if offline else 'online'}", seconds, {}, accuracy)
