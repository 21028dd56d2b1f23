"""A multi-layer perceptron, and the optimiser that trains it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_MEAN_RATE = 0.1
_VARIANCE_RATE = 0.01
_COVARIANCE_RATE = 0.02
_STEPS_PER_BASIS = 40


class Soap:
    """The SOAP optimiser (Vyas et al., 2024) for one matrix.

    It is Adam, in the eigenbases of the gradient's row and column covariances.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._steps = 0
        self._mean = np.zeros(shape, np.float32)
        self._variance = np.zeros(shape, np.float32)
        self._covariances = [np.zeros((size, size), np.float32) for size in shape]
        self._bases = [np.eye(size, dtype=np.float32) for size in shape]

    def direction(self, gradient: Floats) -> Floats:
        """The step to subtract from the matrix, for a learning rate of 1."""
        self._steps += 1
        for covariance, rows in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance += _COVARIANCE_RATE * (rows @ rows.T - covariance)
        if self._steps % _STEPS_PER_BASIS == 5:
            self._bases = [np.linalg.eigh(each).eigenvectors for each in self._covariances]
        left, right = self._bases
        self._mean += _MEAN_RATE * (gradient - self._mean)
        self._variance += _VARIANCE_RATE * ((left.T @ gradient @ right) ** 2 - self._variance)
        deviation = np.sqrt(self._variance / (1 - (1 - _VARIANCE_RATE) ** self._steps))
        rotated = (left.T @ self._mean @ right / (deviation + 1e-8)).clip(-2, 2)
        step: Floats = left @ rotated @ right.T
        return step


def weight_shapes(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """Of each layer's matrix, and then its bias."""
    return [shape for layer in pairwise(sizes) for shape in (layer, (1, layer[1]))]


def random_weights(sizes: Sequence[int], random: np.random.Generator) -> list[Floats]:
    """For a network whose first outputs are near zero."""
    weights = []
    for inputs, outputs in pairwise(sizes):
        weights += [random.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros((1, outputs))]
    weights[-2] *= 0.01
    return [each.astype(np.float32) for each in weights]


class Network:
    """`weights` holds each layer's matrix and then its bias. ELU is applied between layers."""

    def __init__(self, weights: Sequence[Floats]) -> None:
        self.weights = list(weights)
        self._optimisers = [Soap(each.shape) for each in weights]
        self._activations: list[Floats] = []

    def __call__(self, inputs: Floats) -> Floats:
        self._activations = [inputs]
        values = inputs @ self.weights[0] + self.weights[1]
        for matrix, bias in zip(self.weights[2::2], self.weights[3::2], strict=True):
            self._activations.append(np.maximum(values, np.exp(np.minimum(values, 0)) - 1))
            values = self._activations[-1] @ matrix + bias
        return values

    def learn(self, gradient: Floats, rate: float) -> None:
        """Take one step, given the loss's gradient by the outputs of the last call."""
        gradients: list[Floats] = []
        for layer, inputs in reversed(list(enumerate(self._activations))):
            gradients = [inputs.T @ gradient, gradient.sum(axis=0, keepdims=True), *gradients]
            if layer > 0:
                elu_slope = np.minimum(inputs + 1, 1)
                gradient = gradient @ self.weights[2 * layer].T * elu_slope
        for weights, optimiser, each in zip(self.weights, self._optimisers, gradients, strict=True):
            weights -= rate * optimiser.direction(each)
