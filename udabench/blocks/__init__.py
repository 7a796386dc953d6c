"""Building blocks for methods. Those meant for a loss can be stacked over runs."""

from udabench.blocks.classifiers import LinearClassifier, NearestNeighbour
from udabench.blocks.kernels import (
    bures,
    distances,
    gaussian_kernel,
    kernel_bures,
    nuclear_norm,
    pooled_squares,
    squared_distances,
)
from udabench.blocks.labels import class_means, entropy, masked_mean, one_hot
from udabench.blocks.layers import MixedPrecision, Perceptron, UnitLength, linear

__all__ = [
    "LinearClassifier",
    "MixedPrecision",
    "NearestNeighbour",
    "Perceptron",
    "UnitLength",
    "bures",
    "class_means",
    "distances",
    "entropy",
    "gaussian_kernel",
    "kernel_bures",
    "linear",
    "masked_mean",
    "nuclear_norm",
    "one_hot",
    "pooled_squares",
    "squared_distances",
]
