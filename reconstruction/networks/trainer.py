"""The training loop that all networks share."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import nn

from ...common.errors import SolopixError
from ..metrics import compute_psnr_db
from ..training import Snapshot, TrainingSettings, Watcher
from .checkpoint import Checkpoint, TrainingState

_WARM_UP_FRACTION = 0.03
_SNAPSHOT_COUNT = 20
_SNAPSHOT_IMAGE_COUNT = 6
_WEIGHT_PREFIX = "network."
_get_thread_pools = cache(ThreadpoolController)


@dataclass(frozen=True)
class TrainingSchedule:
    """The step count, batch size and learning rate of a training."""

    steps: int
    batch: int
    learning_rate: float
    style: Literal["annealed", "adam", "momentum"] = "annealed"
    """`annealed` is AdamW with cosine decay and keeps the best weights. The others use a fixed rate."""

    @classmethod
    def from_epochs(
        cls, epochs: int, example_count: int, settings: TrainingSettings, default: "TrainingSchedule"
    ) -> "TrainingSchedule":
        """Return `default` with the steps for `epochs` passes through the data; `settings` override it."""
        batch = settings.batch or default.batch
        return replace(default, steps=epochs * math.ceil(example_count / batch)).with_settings(settings)

    def with_settings(self, settings: TrainingSettings) -> "TrainingSchedule":
        """Return a copy with the values that `settings` specifies."""
        return replace(
            self,
            steps=settings.steps or self.steps,
            batch=settings.batch or self.batch,
            learning_rate=settings.learning_rate or self.learning_rate,
        )

    def get_batch_indices(self, count: int, step: int, seed: int) -> np.ndarray:
        """Return the indices of the batch for `step`. The `count` examples are shuffled in each epoch."""
        epoch, batch_index = divmod(step, math.ceil(count / self.batch))
        start = batch_index * self.batch
        return _generate_permutation(count, epoch, seed)[start : start + self.batch]

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate for the zero-based `step`."""
        if self.style != "annealed":
            return self.learning_rate
        fraction = (step + 0.5) / self.steps
        factor = min(fraction / _WARM_UP_FRACTION, 1) * (1 + math.cos(math.pi * fraction)) / 2
        return self.learning_rate * factor

    def to_dict(self) -> dict[str, Any]:
        """Return the schedule's entries in a model's details. The keys are part of the file format."""
        return {
            "steps": self.steps,
            "batch": self.batch,
            "learning_rate": self.learning_rate,
            "style": self.style,
        }

    def format_identity(self) -> str:
        """Return the schedule's part of a checkpoint's `identity`. The text is part of the file format."""
        return "Schedule(" + ", ".join(f"{key}={value!r}" for key, value in self.to_dict().items()) + ")"


@dataclass(frozen=True)
class TrainingTask:
    """The network, loss and validation of one method."""

    build: Callable[[], nn.Module]
    loss: Callable[[nn.Module, int, np.random.Generator], torch.Tensor]
    """The loss of a step's batch. It must depend only on its arguments, so that resuming is exact."""
    validate: Callable[[nn.Module], np.ndarray] | None
    """Returns (2, count, h, w): held-out images, and the network's reconstructions of them."""
    identity: str
    """Identifies the data, so that a checkpoint is never loaded for another training."""


def select_device() -> torch.device:
    """Return the CUDA or MPS device if it is usable, else the CPU."""
    if not torch.cuda.is_available():
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        # `is_available` is also true for a GPU too old for this build's kernels.
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        warnings.warn(
            f"PyTorch {torch.__version__} cannot use the GPU, so networks run on the CPU: {cause}",
            stacklevel=1,
        )
        return torch.device("cpu")
    return torch.device("cuda")


def describe_device(device: torch.device) -> str:
    """Return the name of `device` for users and, for the CPU, why no GPU is used."""
    if device.type == "cuda":
        return f"the GPU ({torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda})"
    if device.type == "mps":
        return "the GPU (Apple MPS)"
    if torch.backends.cuda.is_built():
        return "the CPU (PyTorch found no usable GPU)"
    return f"the CPU (PyTorch {torch.__version__} is built without CUDA)"


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, since its idle threads busy-wait on the cores that torch needs."""
    return _get_thread_pools().limit(limits=1, user_api="blas")


def to_tensor(values: np.ndarray, network: nn.Module) -> torch.Tensor:
    """Return `values` as a float32 tensor on the device of `network`."""
    return torch.tensor(values, dtype=torch.float32, device=next(network.parameters()).device)


def train_network(
    task: TrainingTask, schedule: TrainingSchedule, settings: TrainingSettings, watcher: Watcher
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Train a network, resuming from `watcher.checkpoint` if it holds the same training.

    Returns
    -------
    arrays, details : dict
        The weights and the training record, as a `Model` stores them.

    Raises
    ------
    SolopixError
        If the loss is not finite.
    """
    device = select_device()
    is_annealed = schedule.style == "annealed"
    watcher.log(f"Training on {describe_device(device)}.")
    torch.manual_seed(settings.seed)
    network = task.build().to(device)
    optimiser = _create_optimiser(network, schedule)
    checkpoint = Checkpoint(
        watcher.checkpoint, f"{task.identity} {schedule.format_identity()} {settings!r}", network, optimiser
    )
    state = checkpoint.load_state()
    for snapshot in state.snapshots:
        watcher.show(Snapshot.from_dict(snapshot))
    snapshot_steps = set(np.linspace(0, schedule.steps, _SNAPSHOT_COUNT + 1).astype(int).tolist())
    with checkpoint.save_on_interrupt(state), limit_blas_threads():
        while (step := state.step) < schedule.steps:
            start_s = time.perf_counter()
            optimiser.param_groups[0]["lr"] = schedule.get_learning_rate(step)
            rng = np.random.default_rng([settings.seed, step])
            torch.manual_seed(int(rng.integers(2**62)))
            with torch.autocast(device.type, torch.bfloat16, enabled=settings.bfloat16):
                loss = task.loss(network.train(), step, rng)
            if not math.isfinite(loss.item()):
                raise SolopixError(f"Training diverged at step {step + 1}. Lower `learning_rate`.")
            optimiser.zero_grad()
            loss.backward()
            if is_annealed:
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            state.add_step(loss.item(), time.perf_counter() - start_s)
            if state.step in snapshot_steps:
                watcher.show(_take_snapshot(task, network, state, keep_best=is_annealed))
            checkpoint.save_if_due(state)
            watcher.report(state.step, schedule.steps)
    weights = state.best_weights or network.state_dict()
    arrays = {_WEIGHT_PREFIX + name: _convert_for_storage(value) for name, value in weights.items()}
    details = (
        dict(settings) | schedule.to_dict() | {"seconds": round(state.seconds, 1), "history": state.snapshots}
    )
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    return arrays, details | {"parameters": parameter_count, "device": device.type}


def load_weights(network: nn.Module, arrays: dict[str, np.ndarray]) -> nn.Module:
    """Load a model's `arrays` into `network`, and return it in evaluation mode on the selected device."""
    network.load_state_dict(
        {name: torch.tensor(arrays[_WEIGHT_PREFIX + name]) for name in network.state_dict()}
    )
    return network.to(select_device()).eval()


def _create_optimiser(network: nn.Module, schedule: TrainingSchedule) -> torch.optim.Optimizer:
    if schedule.style == "momentum":
        return torch.optim.SGD(network.parameters(), schedule.learning_rate, momentum=0.9)
    decay = 0.01 if schedule.style == "annealed" else 0.0
    return torch.optim.AdamW(
        network.parameters(), schedule.learning_rate, (0.9, 0.99), weight_decay=decay, fused=True
    )


def _take_snapshot(task: TrainingTask, network: nn.Module, state: TrainingState, keep_best: bool) -> Snapshot:
    if task.validate is None:
        return Snapshot.from_dict(state.record_snapshot(None))
    with torch.inference_mode():
        images = task.validate(network.eval())
    psnr_db = float(np.mean(list(map(compute_psnr_db, *images))))
    if keep_best and all(psnr_db > earlier["validation_db"] for earlier in state.snapshots):
        state.best_weights = {name: value.clone() for name, value in network.state_dict().items()}
    return Snapshot.from_dict(state.record_snapshot(psnr_db), images[:, :_SNAPSHOT_IMAGE_COUNT])


def _convert_for_storage(values: torch.Tensor) -> np.ndarray:
    return (values.half() if values.is_floating_point() and values.ndim > 1 else values).cpu().numpy()


@lru_cache(maxsize=1)
def _generate_permutation(count: int, epoch: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, 1]).permutation(count)
