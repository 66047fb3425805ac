"""64-bit hashes of rows. They depend on a row's content alone, never on its block or its storage."""

import numpy as np
import pandas as pd
from scipy import sparse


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
    return pd.util.hash_array(texts, categorize=False)


def row_hashes(matrix: np.ndarray | sparse.csr_matrix) -> np.ndarray:
    """A sum over a row's entries, to which a zero adds nothing: so dense and sparse rows agree."""
    bits = (matrix.data if isinstance(matrix, sparse.csr_matrix) else matrix).view(np.uint64)
    folded = bits >> np.uint64(32)  # Round numbers differ only in their high bits.
    folded ^= bits
    factors = mix(np.arange(matrix.shape[1], dtype=np.uint64)) | np.uint64(1)
    if not isinstance(matrix, sparse.csr_matrix):
        return np.einsum("rc,c->r", folded, factors)
    folded *= factors[matrix.indices]
    running = np.zeros(len(folded) + 1, np.uint64)
    np.cumsum(folded, out=running[1:])
    return np.diff(running[matrix.indptr])
