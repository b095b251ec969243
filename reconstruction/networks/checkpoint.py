"""Checkpoints from which training resumes after an interruption or a crash."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from ...common.errors import SolopixError
from ...common.filesystem import write_atomically

_SAVE_INTERVAL_S = 60.0


@dataclass
class TrainingState:
    """The step count, history and best weights of a training in progress."""

    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)
    """The losses since the last snapshot."""
    snapshots: list[dict[str, Any]] = field(default_factory=list)
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)

    def add_step(self, loss: float, seconds: float) -> None:
        """Record one optimiser step, its loss and its duration."""
        self.step = self.step + 1
        self.seconds = self.seconds + seconds
        self.losses.append(loss)

    def record_snapshot(self, validation_db: float | None) -> dict[str, Any]:
        """Append a history entry with the mean loss since the last one, and return it."""
        loss = sum(self.losses) / len(self.losses)
        self.losses = []
        self.snapshots.append(
            {
                "step": self.step,
                "seconds": round(self.seconds, 2),
                "loss": loss,
                "validation_db": validation_db,
            }
        )
        return self.snapshots[-1]

    def to_dict(self) -> dict[str, Any]:
        """Return the `progress` entry of a checkpoint. The keys are part of the file format."""
        return {
            "step": self.step,
            "seconds": self.seconds,
            "losses": self.losses,
            "snapshots": self.snapshots,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "TrainingState":
        """Deserialize the result of `to_dict`."""
        return cls(
            step=stored["step"],
            seconds=stored["seconds"],
            losses=stored["losses"],
            snapshots=stored["snapshots"],
        )


class Checkpoint:
    """Saves and restores a network, its optimiser and the training state.

    Parameters
    ----------
    path
        The checkpoint file. If None, nothing is saved.
    identity
        Identifies the data and settings. A file with another identity is rejected.
    network, optimiser
        The objects whose state is saved and restored.
    """

    def __init__(
        self, path: Path | None, identity: str, network: nn.Module, optimiser: torch.optim.Optimizer
    ) -> None:
        self._path = path
        self._identity = identity
        self._network = network
        self._optimiser = optimiser
        self._last_save_s = time.monotonic()

    def load_state(self) -> TrainingState:
        """Restore the network and optimiser if the file exists, and return the training state.

        Raises
        ------
        SolopixError
            If the file is damaged or belongs to another training.
        """
        if self._path is None or not self._path.exists():
            return TrainingState()
        groups: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safetensors.safe_open(self._path, framework="pt") as file:
                header = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, ValueError):
            header = {}
        if header.get("identity") != self._identity:
            raise SolopixError(
                f"{self._path} is left from a training with other images or settings. "
                "Delete it, or choose another name for the model."
            )
        self._network.load_state_dict(groups.pop("network"))
        best_weights = groups.pop("best", {})
        state = {int(index): values for index, values in groups.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
        progress = TrainingState.from_dict(json.loads(header["progress"]))
        progress.best_weights = best_weights
        return progress

    def save_if_due(self, progress: TrainingState) -> None:
        """Save if the save interval has passed."""
        if time.monotonic() - self._last_save_s > _SAVE_INTERVAL_S:
            self._save_state(progress)

    @contextmanager
    def save_on_interrupt(self, progress: TrainingState) -> Iterator[None]:
        """Save if the block raises anything but `SolopixError`, which means that training has failed."""
        try:
            yield
        except SolopixError:
            raise
        except BaseException:
            self._save_state(progress)
            raise

    def _save_state(self, progress: TrainingState) -> None:
        if self._path is None:
            return
        groups = {"network": self._network.state_dict(), "best": progress.best_weights}
        tensors = {
            f"{group}/{name}": value.detach().cpu().contiguous()
            for group, values in (groups | self._optimiser.state_dict()["state"]).items()
            for name, value in values.items()
        }
        metadata = {"identity": self._identity, "progress": json.dumps(progress.to_dict())}
        with write_atomically(self._path) as file:
            file.write(safetensors.torch.save(tensors, metadata))
        self._last_save_s = time.monotonic()
