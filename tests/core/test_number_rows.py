import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack.core.number_rows import parse_number_rows


@pytest.mark.parametrize("divider", [",", ", ", "\t", " ", "   "])
@pytest.mark.parametrize("pattern", ["%d", "%.3f", "%.9f", "%.17g", "%+.18e"])
def test_every_number_is_read_as_python_reads_it(divider, pattern):
    cells = [[pattern % x for x in row] for row in np.random.default_rng(0).normal(0, 900, (99, 4))]
    text = "\r\n\n".join(divider.join(row) for row in cells)
    assert parse_number_rows(text.encode()).tolist() == [list(map(float, row)) for row in cells]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b" \n",
        b"1,2\n3",
        b"1,,2",
        b"1,2,",
        b"1 2,3",
        b"1,5\t2",
        b"1-2",
        b"inf",
        b"1e999",
        b"1\0",
    ],
)
def test_any_other_text_gives_none(data):
    assert parse_number_rows(data) is None


@given(st.lists(st.sampled_from([*"0179.-+e, \t\n\0", "nan"]), max_size=12).map("".join))
def test_whatever_is_read_agrees_with_numpy(text):
    if (values := parse_number_rows(text.encode())) is not None:
        lines = text.replace(",", " ").split("\n")
        np.testing.assert_array_equal(values, np.loadtxt(lines, ndmin=2))
