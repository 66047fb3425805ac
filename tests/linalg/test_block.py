import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from logit_spark.data.hashing import row_hashes, text_hashes
from logit_spark.data.sums import LevelCounts
from logit_spark.linalg.block import Block, pack_symmetric, packed_size, unpack_symmetric
from logit_spark.linalg.parts import Dense, OneHot, Sparse


def random_block(seed, n=200):
    """A block with every kind of part, and the matrix that it stands for."""
    rng = np.random.default_rng(seed)
    numbers, scale = rng.standard_normal((3, n)), rng.standard_normal(n)
    first, second = rng.integers(0, 4, n), rng.integers(0, 5, n)
    thin = sparse.random(n, 30, rng.choice([0.03, 0.3]), "csr", random_state=seed)
    parts = [
        Dense(numbers, np.array([0, 41, 5])),
        OneHot(first, 4, slice(1, 5)),
        OneHot(second, 5, np.arange(6, 11), scale),
        Sparse(thin, slice(11, 41)),
    ]
    columns = [numbers[0], np.eye(4)[first], numbers[2], np.eye(5)[second] * scale[:, None], thin.toarray(), numbers[1]]
    return Block(parts, n, 42), np.column_stack(columns), rng


@pytest.mark.parametrize("seed", range(8))
def test_products_equal_those_of_the_dense_matrix(seed):
    block, matrix, rng = random_block(seed)
    coefficients, weights = rng.standard_normal((3, 42)), rng.random((2, 200))
    np.testing.assert_allclose(block.matvec(coefficients), coefficients @ matrix.T, atol=1e-12)
    block.squared().rmatvec(weights, total := np.zeros((2, 42)))
    np.testing.assert_allclose(total, weights @ matrix**2, atol=1e-11)

    kept = np.flatnonzero(rng.random(42) < 0.7)
    half, packed = np.zeros((len(kept) + 1,) * 2), np.empty(packed_size(len(kept)))
    block.select(kept).sandwich(weights[0], half)
    pack_symmetric(half, packed)
    expected = matrix[:, kept].T * weights[0] @ matrix[:, kept]
    np.testing.assert_allclose(unpack_symmetric(packed, len(kept)), expected, atol=1e-11)

    rows = np.arange(0, 200, 7)
    for part in block.parts:
        columns = matrix[rows][:, part.columns]
        np.testing.assert_array_equal(part.extent(rows), [columns.min(axis=0), columns.max(axis=0)])


def test_row_hashes_ignore_storage_and_tell_round_numbers_apart():
    matrix = np.array([[(number >> bit) & 1 for bit in range(16)] for number in range(2**16)], float)
    hashes = row_hashes(matrix)
    assert len(set(hashes)) == len(matrix)
    np.testing.assert_array_equal(hashes, row_hashes(sparse.csr_matrix(matrix)))


def test_a_full_tally_keeps_the_same_sample_in_any_order():
    def level_counts(numbers):
        names = np.array([f"id{number}" for number in numbers], object)
        return LevelCounts(text_hashes(names), pa.array(names), np.ones(len(names)), np.ones(len(names)), 2000)

    pieces = [level_counts(range(start, start + 10_000)) for start in range(0, 40_000, 5000)]
    forwards, backwards = sum(pieces[1:], pieces[0]), sum(pieces[-2::-1], pieces[-1])
    assert forwards.names == backwards.names
    assert forwards.rows.tolist() == backwards.rows.tolist()
    assert forwards.levels == pytest.approx(45_000, rel=0.1)
