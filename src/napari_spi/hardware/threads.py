"""One thread per device, so that a call that hangs neither blocks us nor the other device."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from napari_spi.errors import SpiError
from napari_spi.hardware.base import Device


class NoAnswer(SpiError):
    """A device's call did not return in time."""


class DeviceThread:
    """Makes all calls to `device`, in order, and turns whatever they raise into a sentence.

    `failed` tells whether any call has.
    """

    def __init__(self, device: Device) -> None:
        self._device, self.failed = device, False
        self._calls: SimpleQueue = SimpleQueue()
        if device.own_thread:
            # A daemon, since nothing can interrupt a vendor's call that never returns.
            threading.Thread(target=self._serve, name=device.title, daemon=True).start()

    def call(self, function: Callable, *arguments: Any, extra_s: float = 0) -> Any:
        """Return `function(*arguments)`, allowing it `extra_s` beyond the device's timeout."""
        return self.result(self.submit(function, *arguments), extra_s)

    def submit(self, function: Callable, *arguments: Any) -> SimpleQueue:
        """Start a call, and return what `result` needs to wait for it."""
        reply: SimpleQueue = SimpleQueue()
        if self._device.own_thread:
            self._calls.put((reply, function, arguments))
        else:
            self._answer(reply, function, arguments)
        return reply

    def result(self, reply: SimpleQueue, extra_s: float = 0) -> Any:
        device = self._device
        # The margin lets a device that times out by itself give its own, better reason.
        seconds = 1.25 * device.timeout_s + extra_s
        try:
            value, error = reply.get(timeout=seconds)
        except Empty:
            self.failed = True
            raise NoAnswer(
                f"The {device.title} did not answer within {seconds:.1f} s; "
                "check its cable and power, and connect again."
            ) from None
        if error is None:
            return value
        self.failed = True
        if isinstance(error, SpiError):
            raise error
        if isinstance(error, ImportError):
            missing = f"The {device.title} needs a library that is missing ({error})"
            raise SpiError(f"{missing}; {device.install}.") from error
        cause = str(error).rstrip(".") or type(error).__name__
        raise SpiError(f"The {device.title} failed: {cause}.") from error

    def end(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for call in iter(self._calls.get, None):
            self._answer(*call)

    @staticmethod
    def _answer(reply: SimpleQueue, function: Callable, arguments: tuple) -> None:
        try:
            reply.put((function(*arguments), None))
        except Exception as error:
            reply.put((None, error))
