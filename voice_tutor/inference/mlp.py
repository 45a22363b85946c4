"""NumPy inference for the multilayer perceptrons that the scripts in models/ train."""

import math
from importlib.resources import files

import numpy as np
import numpy.typing as npt


class Mlp:
    """Dense layers with ReLU activations and a linear output layer."""

    def __init__(self, name: str) -> None:
        with (files("voice_tutor.models") / f"{name}.npz").open("rb") as file:
            arrays = list(np.load(file).values())
        self._layers = list(zip(arrays[::2], arrays[1::2], strict=True))

    def compute_outputs(self, inputs: npt.ArrayLike) -> npt.NDArray[np.float32]:
        activations = np.asarray(inputs, np.float32)
        for layer_index, (weights, bias) in enumerate(self._layers):
            activations = (np.maximum(activations, 0) if layer_index else activations) @ weights + bias
        return activations

    def compute_logits(self, inputs: npt.ArrayLike) -> npt.NDArray[np.float32]:
        return self.compute_outputs(inputs)[..., 0]

    def compute_probabilities(self, inputs: npt.ArrayLike) -> npt.NDArray[np.float32]:
        return np.asarray(0.5 + 0.5 * np.tanh(self.compute_logits(inputs) / 2), np.float32)


def compute_log_odds(probability: float, epsilon: float = 1e-3) -> float:
    """Return the log odds of `probability`, after clipping it to [`epsilon`, 1 - `epsilon`]."""
    probability = min(max(probability, epsilon), 1 - epsilon)
    return math.log(probability / (1 - probability))
