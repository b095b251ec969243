"""A display whose reported timing is corrected by a measurement of its light."""

from dataclasses import replace

from .base import Display, Sequence, Shown, WaitCallback


class RetimedDisplay:
    """Wrap `display`, with `refresh_s` as its refresh period and `delay_offset_s` added to its times.

    The wrapped driver still rounds each exposure to whole flips. `refresh_s` of None keeps its own period.
    """

    def __init__(self, display: Display, refresh_s: float | None, delay_offset_s: float) -> None:
        self._display = display
        self._delay_offset_s = delay_offset_s
        self.info = info = display.info
        if refresh_s and info.refresh_s:
            self.info = replace(
                info,
                refresh_s=refresh_s,
                min_exposure_s=min(refresh_s, info.min_exposure_s),
                default_exposure_s=info.default_exposure_s * refresh_s / info.refresh_s,
            )

    def upload_estimate_s(self, sequence: Sequence, /) -> float:
        """See `Display`."""
        return self._display.upload_estimate_s(sequence)

    def play(self, sequence: Sequence, on_wait: WaitCallback, /) -> None:
        """See `Display`."""
        self._display.play(sequence, on_wait)

    def wait(self, on_wait: WaitCallback, /) -> Shown:
        """See `Display`. The returned times may lie in the future."""
        shown = self._display.wait(on_wait)
        return replace(shown, times_s=shown.times_s + self._delay_offset_s)

    def ensure_stopped(self) -> None:
        """See `Display`."""
        self._display.ensure_stopped()

    def close(self) -> None:
        """See `Display`."""
        self._display.close()
