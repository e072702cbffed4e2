"""DeviceManager, and the devices that it hands out."""

from __future__ import annotations

from typing import Any

from ipusim import devices, hardware, settings
from popart._enums import DeviceConnectionType
from popart._errors import Partial, popart_exception, refuse, translated


class DeviceInfo(Partial):
    def __init__(self, count: int, *, on_hardware: bool, device_id: int | None = None) -> None:
        self.numIpus = count
        self._on_hardware = on_hardware
        self._device_id = device_id
        self._lease: devices.Lease | None = None
        # The profile of the session that is on it. Sessions may share a device.
        self._loaded: object = None

    @property
    def id(self) -> int:
        return self._lease.device.id if self._lease else self._device_id or 0

    @property
    def isAttached(self) -> bool:
        return not self._on_hardware or bool(self._lease and self._lease.held)

    def attach(self) -> bool:
        if not self.isAttached:
            with translated():
                self._lease = devices.acquire(
                    self.numIpus, model="a PopART device", device_id=self._device_id
                )
        return True

    def detach(self) -> None:
        if self._lease:
            self._lease.release()
        self._lease = None

    def __enter__(self) -> DeviceInfo:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def _connected(device: DeviceInfo, connection: DeviceConnectionType) -> DeviceInfo:
    if connection == DeviceConnectionType.Never:
        refuse("DeviceConnectionType.Never", "Use createIpuModelDevice({}) to compile with no IPU.")
    if connection == DeviceConnectionType.Always:
        device.attach()
    return device


class DeviceManager(Partial):
    def acquireAvailableDevice(
        self, numIpus: int = 1, *, connectionType: DeviceConnectionType = DeviceConnectionType.Always
    ) -> DeviceInfo:
        return _connected(DeviceInfo(numIpus, on_hardware=True), connectionType)

    def tryAcquireAvailableDevice(self, numIpus: int = 1) -> DeviceInfo | None:
        try:
            return self.acquireAvailableDevice(numIpus)
        except popart_exception:
            return None

    def acquireDeviceById(
        self, id: int, *, connectionType: DeviceConnectionType = DeviceConnectionType.Always
    ) -> DeviceInfo:
        sizes = {device.id: len(device.ipus) for device in hardware.devices(settings.ipu_count())}
        return _connected(DeviceInfo(sizes.get(id, 1), on_hardware=True, device_id=id), connectionType)

    def createIpuModelDevice(self, options: dict[str, Any]) -> DeviceInfo:
        for name in options.keys() - {"numIPUs", "tilesPerIPU", "compileIPUCode", "ipuVersion"}:
            refuse(f"The IPU Model's option {name}", "Leave it out.")
        return DeviceInfo(int(options.get("numIPUs", 1)), on_hardware=False)

    def createCpuDevice(self) -> DeviceInfo:
        return DeviceInfo(1, on_hardware=False)
