import pytest

from fasttrack import CPDParameters, CPDTracker


@pytest.mark.parametrize(
    "change",
    [
        {"identity_bias": float("nan")},
        {"identity_bias": "high"},
        {"intervals": (9, 3)},
        {"intervals": (9, 3, 0)},
        {"intervals": 5},
        {"rotation": "yes"},
        {"max_rivals": 1.5},
        {"most_pixels": 1000},  # No tile would ever be read.
        {"usual_pixels": 0},
        {"usual_pixels": 10**6},
    ],
    ids=str,
)
def test_a_bad_value_is_refused_by_name(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must be .* got "):
        CPDParameters(**change)


def test_other_things_than_parameters_are_refused():
    with pytest.raises(TypeError, match="CPDParameters"):
        CPDTracker(parameters={"rotation": True})
