import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fasttrack.core import simd as instruction_sets

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if (SHARED / "models").is_dir():
    os.environ.setdefault("FASTTRACK_MODELS", str(SHARED / "models"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and models beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the data and models in ../shared")
    return SHARED


@pytest.fixture(params=instruction_sets.available())
def simd(request):
    """Runs the test once on each instruction set of this processor."""
    before = instruction_sets.current()
    instruction_sets.select(request.param)
    yield request.param
    instruction_sets.select(before)
