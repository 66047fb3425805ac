"""64-bit hashes of rows. They depend on a row's content alone, never on its block or its storage."""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from logit_spark.linalg.parts import with_values

_CACHED_CELLS = 1 << 20


def mix(keys: np.ndarray) -> np.ndarray:
    """Spread every bit of each key over all of them (the SplitMix64 finaliser)."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each key."""
    return (mix(keys ^ mix(np.array([seed], np.uint64))) >> np.uint64(11)) * 2.0**-53


def text_hashes(texts: np.ndarray) -> np.ndarray:
    """The same on every machine and release."""
    return pd.util.hash_array(texts, categorize=False)


def row_hashes(matrix: np.ndarray | sparse.csr_matrix) -> np.ndarray:
    """A sum over a row's entries, to which a zero adds nothing: so dense and sparse rows agree."""
    factors = _column_factors(matrix.shape[1])
    if isinstance(matrix, sparse.csr_matrix):
        return with_values(matrix, _folded(matrix.data)) @ factors
    hashes, step = np.zeros(len(matrix), np.uint64), 1 + _CACHED_CELLS // max(len(matrix), 1)
    for start in range(0, matrix.shape[1], step):
        hashes += np.einsum("rc,c->r", _folded(matrix[:, start : start + step]), factors[start : start + step])
    return hashes


def _folded(values: np.ndarray) -> np.ndarray:
    """The numbers' bits, with the high half laid over the low: round numbers differ only there."""
    bits = values.view(np.uint64)
    folded = bits >> np.uint64(32)
    folded ^= bits
    return folded


@lru_cache(maxsize=4)
def _column_factors(width: int) -> np.ndarray:
    return mix(np.arange(width, dtype=np.uint64)) | np.uint64(1)
