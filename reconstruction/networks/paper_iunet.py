"""IU-net as Xu et al. describe it: two learned dense layers and a U-net, for one pattern set and count."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ...common.images import Shape
from ...patterns.operators import Operator
from ..gain_offset import restore_gain_and_offset
from ..model import Model
from ..orthonormalize import Orthonormalizer, OrthonormalSystem, remove_flat_component
from ..solver import Measurement
from ..training import TrainingSet, TrainingSettings, Watcher
from .trainer import TrainingSchedule, TrainingTask, load_weights, to_tensor, train_network
from .unet import DenseUnet, compute_correlations

_HIDDEN_UNITS = 2048
# The paper gives neither depth, widths, dropout rate nor batch size.
_WIDTHS = (8, 16, 32)
_GROWTH = 4
_DROPOUT = 0.05
_EPOCHS = 20
_SCHEDULE = TrainingSchedule(0, 32, 0.01, "momentum")


class PaperNet(nn.Module):
    """Two dense layers and a U-net, from `input_count` coefficients to an image of `shape`."""

    def __init__(self, input_count: int, shape: Shape) -> None:
        super().__init__()
        self.dense = nn.Sequential(
            nn.Linear(input_count, _HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(_HIDDEN_UNITS, shape[0] * shape[1]),
            nn.ReLU(),
            nn.Unflatten(1, (1, *shape)),
        )
        self.unet = DenseUnet(1, _WIDTHS, _GROWTH, fold=1, dropout=_DROPOUT, zero_init_head=False)

    def forward(self, coefficients: torch.Tensor) -> torch.Tensor:
        """Map (count, input_count) coefficients to (count, h, w) images."""
        return self.unet(self.dense(coefficients))


def train_paper_iunet(
    data: TrainingSet, operator: Operator, validation_count: int, settings: TrainingSettings, watcher: Watcher
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Train on noise-free buckets without augmentation, and return the model's arrays and details.

    The first `validation_count` images are used only for validation.
    """
    system = Orthonormalizer(operator).get_system(np.arange(operator.count))
    images = data.images
    example_count = len(data.images) - validation_count
    coefficients = system.rows.forward(images)
    inputs = _normalize_inputs(system, coefficients)
    schedule = TrainingSchedule.from_epochs(_EPOCHS, example_count, settings, _SCHEDULE)

    def compute_loss(network: nn.Module, step: int, rng: np.random.Generator) -> torch.Tensor:
        indices = validation_count + schedule.get_batch_indices(example_count, step, settings.seed)
        return -compute_correlations(
            network(to_tensor(inputs[indices], network)), to_tensor(images[indices], network)
        ).mean()

    def predict_validation(network: nn.Module) -> np.ndarray:
        return np.stack(
            [images[:validation_count], _predict_images(network, system, coefficients[:validation_count])]
        )

    task = TrainingTask(
        lambda: PaperNet(inputs.shape[1], operator.shape),
        compute_loss,
        predict_validation if validation_count else None,
        f"iunet {data.compute_checksum()}",
    )
    return train_network(task, schedule, settings, watcher)


class PaperIunetSolver:
    """Applies an IU-net model that was trained with the paper's recipe."""

    def __init__(self, operator: Operator, model: Model) -> None:
        self._system = Orthonormalizer(operator).get_system(np.arange(operator.count))
        self._input_count = model.arrays["network.dense.0.weight"].shape[1]
        self._network = load_weights(PaperNet(self._input_count, operator.shape), model.arrays)

    def solve(self, measurement: Measurement, /) -> np.ndarray:
        """Return the (height, width) image, filling unmeasured buckets with those of a uniform scene."""
        flat_buckets = self._system.flat_buckets[measurement.rows]
        buckets = self._system.flat_buckets * float(
            flat_buckets @ measurement.buckets / (flat_buckets @ flat_buckets or 1)
        )
        buckets[measurement.rows] = measurement.buckets
        with torch.inference_mode():
            return _predict_images(
                self._network,
                self._system,
                self._system.compute_coefficients(buckets)[None],
                self._input_count,
            )[0]


def _normalize_inputs(system: OrthonormalSystem, coefficients: np.ndarray) -> np.ndarray:
    """Remove the background and scale to unit RMS, so that materials and gain have no effect."""
    detail = remove_flat_component(coefficients, system.flat_coefficients)
    return detail / np.sqrt(np.mean(detail**2, axis=1, keepdims=True)).clip(1e-300)


def _predict_images(
    network: nn.Module, system: OrthonormalSystem, coefficients: np.ndarray, input_count: int = 0
) -> np.ndarray:
    """Run the network, and restore from the buckets the gain and offset that its loss ignores."""
    inputs = np.pad(
        _normalize_inputs(system, coefficients), {1: (0, max(0, input_count - coefficients.shape[1]))}
    )
    predictions = network(to_tensor(inputs, network)).cpu().numpy()
    return restore_gain_and_offset(
        predictions, system.rows.forward(predictions), system.flat_coefficients, coefficients
    )[0]
