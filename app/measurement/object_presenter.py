"""Present the known objects of a training run."""

import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress

import numpy as np

from ...acquisition.live import StopRequested
from ...calibration.guide import Guide
from ...calibration.white_reference import list_card_names
from ...common.errors import UsageError
from ...drivers.base import ObjectStage, WaitCallback
from ...sim_hardware.stages import SimObjectStage
from ..rigs.connection import Devices

# The time that an operator is assumed to need for each printed card.
_MANUAL_CHANGE_S = 8.0
_POLL_INTERVAL_S = 0.05


class ObjectPresenter:
    """Put each known object in the beam: on a second modulator, on the simulated bench, or by a prompt.

    Parameters
    ----------
    images
        Reflectances of shape (frames, height, width), including the white cards.
    devices
        The connected rig.
    guide
        Prompts the operator for each printed card.
    by_hand
        Use printed cards. This is implied for a real rig with no [objects] table.
    exit_stack
        Closes the devices that the presenter opens.
    """

    def __init__(
        self, images: np.ndarray, devices: Devices, guide: Guide, by_hand: bool, exit_stack: ExitStack
    ) -> None:
        rig = devices.rig
        self.images = images
        self.by_hand = by_hand or not (rig.objects or rig.is_simulated("detector"))
        self._guide = guide
        self._card_names = list_card_names(images)
        if self.by_hand and guide.ask is None:
            raise UsageError(
                "Printed cards need someone to answer the prompts. Use the window or a terminal, "
                "or give the rig an [objects] table."
            )
        self._stages: list[ObjectStage] = []
        if rig.objects and not self.by_hand:
            self._stages.append(devices.open_device("objects", exit_stack))
        if devices.bench and rig.is_simulated("detector"):
            self._stages.append(exit_stack.enter_context(closing(SimObjectStage(devices.bench))))
        self.change_time_s = sum(stage.change_s for stage in self._stages)
        """The estimated time for one change of object."""
        if self.by_hand:
            self.change_time_s += _MANUAL_CHANGE_S

    def present_object(self, frame: int, on_wait: WaitCallback) -> None:
        """Present the object of `frame`. Raise `StopRequested` if the operator declines the prompt."""
        if self.by_hand and not self._request_card(self._card_names[frame], on_wait):
            raise StopRequested
        for stage in self._stages:
            stage.present(self.images[frame], on_wait)

    def _request_card(self, name: str, on_wait: WaitCallback) -> bool:
        """Prompt on another thread, because `on_wait` must keep draining the detector's buffer."""
        answer: Future[bool] = Future()

        def prompt_operator() -> None:
            try:
                answer.set_result(self._guide.request_action("card", name))
            except Exception as error:  # noqa: BLE001 - raised again by `result`
                answer.set_exception(error)

        threading.Thread(target=prompt_operator, name="prompt", daemon=True).start()
        while not answer.done():
            on_wait(None)
            with suppress(TimeoutError):
                answer.result(_POLL_INTERVAL_S)
        return answer.result()
