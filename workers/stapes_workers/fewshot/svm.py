"""Crammer and Singer's multi-class SVM, and the derivative of its solution.

With the Gram matrix K and one-hot labels Y, the dual coefficients α [examples, classes] minimise
½ Σₖ αₖᵀKαₖ − Σ α∘Y, where α ≤ C·Y and each row of α sums to 0. A primal-dual interior-point method
finds them, and its last linear system gives their derivative, as in OptNet (Amos and Kolter, 2017).
"""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

COST = 0.1
RIDGE = 1e-3  # makes the solution unique when the examples are not independent
_GAP = 1e-11
_MOST_ITERATIONS = 60
_CENTRING = 0.1
_TO_BOUNDARY = 0.99


def solve(gram: Matrix, labels: Matrix) -> tuple[Matrix, Matrix]:
    """α, and the barrier's curvature there, which `gram_gradient` needs."""
    slack = np.full(labels.shape, COST / labels.shape[1])  # C·Y − α

    def slope() -> Matrix:
        alpha = COST * labels - slack
        return np.asarray(gram @ alpha + RIDGE * alpha - labels)

    # Both start feasible, and steps of one length keep them so.
    multipliers = slope().max(1, keepdims=True) - slope() + 1
    for _ in range(_MOST_ITERATIONS):
        if not (gap := np.mean(slack * multipliers)) > _GAP:
            break
        push, curvature = _CENTRING * gap / slack, multipliers / slack
        step = _newton(gram, curvature, -slope() - push)
        multiplier_step = push - multipliers + curvature * step
        shrinking = max(np.max(step / slack), np.max(-multiplier_step / multipliers))
        length = _TO_BOUNDARY / max(shrinking, _TO_BOUNDARY)
        slack, multipliers = slack - length * step, multipliers + length * multiplier_step
    return COST * labels - slack, multipliers / slack


def gram_gradient(gram: Matrix, alpha: Matrix, curvature: Matrix, upstream: Matrix) -> Matrix:
    """From a loss's gradient with respect to α."""
    return -_newton(gram, curvature, upstream) @ alpha.T


def _newton(gram: Matrix, curvature: Matrix, force: Matrix) -> Matrix:
    """The x whose rows sum to 0, with (K + diag curvatureₖ) xₖ + ν = forceₖ for some ν."""
    inverses = np.linalg.inv(gram + (curvature.T + RIDGE)[:, None] * np.eye(len(gram)))
    free = np.einsum("kij,jk->ik", inverses, force)
    return np.asarray(free - (inverses @ np.linalg.solve(inverses.sum(0), free.sum(1))).T)
