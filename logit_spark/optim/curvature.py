"""Estimates of the Hessian: a starting matrix, and the L-BFGS corrections that the iterations add to it."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg, sparse

_MEMORY = 10


@dataclass
class Curvature:
    """A dense block for the coefficients in `head`, and the diagonal alone for the others."""

    head: np.ndarray
    block: np.ndarray
    diagonal: np.ndarray
    """Of all coefficients. In the head it replaces the block's own, so that a ridge needs no copy of the block."""
    intercept_coupling: sparse.csr_matrix | None = None
    """L, which makes the estimate (I + L)ᵀ M (I + L) for that matrix M. Its rows are intercepts, and hold the means
    of the columns outside the head. Without it, each of those columns would repeat the intercept's step."""
    _factor: tuple = field(default=(None, None), repr=False)

    @property
    def is_complete(self) -> bool:
        """Whether the dense block covers every coefficient."""
        return len(self.head) == len(self.diagonal)

    def plus(self, diagonal: np.ndarray) -> "Curvature":
        """With `diagonal` added, as for a ridge."""
        return Curvature(self.head, self.block, self.diagonal + diagonal, self.intercept_coupling)

    def blended(self, other: "Curvature", share: float) -> "Curvature":
        """The weighted mean with another estimate that has the same head, and gets the weight `share`."""
        block = (1 - share) * self.block + share * other.block
        diagonal = (1 - share) * self.diagonal + share * other.diagonal
        return Curvature(self.head, block, diagonal, self.intercept_coupling)

    def select(self, kept: np.ndarray) -> "Curvature":
        """The estimate for the coefficients in a mask."""
        in_head = kept[self.head]
        block = self.block if in_head.all() else self.block[np.ix_(in_head, in_head)]
        intercept_coupling = None if self.intercept_coupling is None else self.intercept_coupling[kept][:, kept]
        return Curvature((np.cumsum(kept) - 1)[self.head[in_head]], block, self.diagonal[kept], intercept_coupling)

    def head_matrix(self) -> np.ndarray:
        """A copy of the dense block, with its current diagonal."""
        matrix = self.block.copy()
        np.fill_diagonal(matrix, self.diagonal[self.head])
        return matrix

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The product with a vector."""
        vector = vector if self.intercept_coupling is None else vector + self.intercept_coupling @ vector
        product, head = self.diagonal * vector, vector[self.head]
        product[self.head] += self.block @ head - self.block.diagonal() * head
        return product if self.intercept_coupling is None else product + self.intercept_coupling.T @ product

    def solve(self, vectors: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
        """Solve for each vector (the last axis), holding the coefficients that are not free at 0."""
        mask = True if free is None else free
        if self.intercept_coupling is None:
            return self._solve_uncoupled(vectors, free) * mask
        solution = self._solve_uncoupled(vectors - (self.intercept_coupling.T @ (vectors * mask).T).T, free) * mask
        return solution - (self.intercept_coupling @ solution.T).T * mask

    def _solve_uncoupled(self, vectors: np.ndarray, free: np.ndarray | None) -> np.ndarray:
        solution = vectors / self.diagonal
        in_head = np.ones(len(self.head), bool) if free is None else free[self.head]
        if in_head.any():
            head = self.head[in_head]
            scale = np.sqrt(self.diagonal[head])
            if not np.array_equal(self._factor[0], in_head):
                self._factor = in_head, _cholesky(self.block, in_head, scale)
            scaled = linalg.cho_solve((self._factor[1], True), (vectors[..., head] / scale).T, check_finite=False)
            solution[..., head] = scaled.T / scale
        return solution


def _cholesky(block: np.ndarray, kept: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Factor the block, scaled to a unit diagonal. A singular one gets the least ridge that lets it be factored."""
    for ridge in (0, 1e-9, 1e-6, 1e-3, 1, len(scale)):
        matrix = (block if kept.all() else block[np.ix_(kept, kept)]) / scale
        matrix /= scale[:, None]
        np.fill_diagonal(matrix, 1 + ridge)
        factor, failed = linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if not failed and factor.diagonal().min() ** 2 > 1e-13:
            break
    return factor


def _conjugated(
    step: np.ndarray, change: np.ndarray, last_step: np.ndarray, last_change: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pair less its share of the last one, if the loss is nearly quadratic over both.

    Whole steps then converge as if each had had an exact line search, which would cost a pass.
    """
    share, mirrored, curvature = step @ last_change, change @ last_step, step @ change
    if (share - mirrored) ** 2 < 0.01 * curvature and 0 < share * mirrored < 0.999 * curvature:
        return step - share * last_step, change - mirrored * last_change
    return step, change


class QuasiNewton:
    """L-BFGS, with a Curvature where the textbook has a multiple of the identity."""

    def __init__(self, start: Curvature) -> None:
        self.start = start
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
        self._hessian_scale = 1.0
        self._compact: tuple[np.ndarray, np.ndarray] | None = None

    def refresh(self, start: Curvature) -> None:
        """Take a new starting matrix. A complete Hessian makes the corrections obsolete, so they are dropped."""
        self.start, self._compact = start, None
        if start.is_complete:
            self.forget()

    def forget(self) -> bool:
        """Drop the corrections, and say whether there were any."""
        had_any = bool(self._pairs)
        self._pairs.clear()
        self._hessian_scale, self._compact = 1.0, None
        return had_any

    def learn(self, step: np.ndarray, gradient_change: np.ndarray) -> None:
        """Add the correction from one step, unless the loss showed no positive curvature along it."""
        if self._pairs:
            step, gradient_change = _conjugated(step, gradient_change, *self._pairs[-1])
        curvature = step @ gradient_change
        if not curvature > 1e-10 * (step @ self.start.times(step)):
            return
        change = gradient_change / np.sqrt(curvature)
        self._pairs.append((step / np.sqrt(curvature), change))
        self._compact = None
        if not self.start.is_complete:  # Rescaling a good estimate by one noisy pair would only spoil it.
            self._hessian_scale = float(change @ self.start.solve(change))

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The product of the estimate with a vector."""
        product = self._hessian_scale * self.start.times(vector)
        if not self._pairs:
            return product
        sides, middle = self._compact_form()
        return product - np.linalg.solve(middle, sides @ vector) @ sides

    def solve(self, vector: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
        """Solve for a vector, holding the coefficients that are not `free` at 0."""
        if free is None:
            return self._two_loops(vector)
        solution = self.start.solve(vector, free) / self._hessian_scale
        if not self._pairs:
            return solution
        sides, middle = self._compact_form()  # Woodbury's identity, on the free coefficients.
        solved = self.start.solve(sides, free) / self._hessian_scale
        return solution + np.linalg.solve(middle - sides @ solved.T, sides @ solution) @ solved

    def _two_loops(self, vector: np.ndarray) -> np.ndarray:
        vector, shares = vector.copy(), []
        for step, change in reversed(self._pairs):
            shares.append(step @ vector)
            vector -= shares[-1] * change
        vector = self.start.solve(vector) / self._hessian_scale
        for step, change in self._pairs:
            vector += (shares.pop() - change @ vector) * step
        return vector

    def _compact_form(self) -> tuple[np.ndarray, np.ndarray]:
        """W and M such that the estimate is the start less Wᵀ M⁻¹ W (Byrd, Nocedal and Schnabel, 1994)."""
        if self._compact is None:
            steps, changes = (np.array(side) for side in zip(*self._pairs, strict=True))
            pushed = self._hessian_scale * np.array([self.start.times(step) for step in steps])
            lower = np.tril(steps @ changes.T, -1)
            middle = np.block([[steps @ pushed.T, lower], [lower.T, -np.eye(len(steps))]])
            self._compact = np.vstack([pushed, changes]), middle
        return self._compact
