import numpy as np
import pytest

from pmta_spark.likelihood.design import Design


@pytest.mark.parametrize("run_length", [1, 50])
def test_scattered_rows_and_runs_of_rows_give_the_same_answers(run_length):
    random = np.random.default_rng(0)
    # A combination comes back in later runs, as where rows are sorted by text and not by code.
    codes = {name: random.integers(3, size=40).repeat(run_length) for name in "ab"}
    amounts = random.random(40 * run_length)
    design = Design.of(codes, len(amounts))

    assert (design.run_lengths is None) == (run_length == 1)
    assert design.combinations == len(set(zip(*codes.values(), strict=True)))
    for name, column in codes.items():
        np.testing.assert_array_equal(design.column(name), column)
        np.testing.assert_array_equal(design.take(np.array([30, 2])).column(name), column[[30, 2]])
        np.testing.assert_allclose(
            np.bincount(design.codes[name], design.totals(amounts)), np.bincount(column, amounts)
        )
