"""The attributes of the simulated IPUs, as `gc-inventory` prints them."""

from __future__ import annotations

from ipusim.tools.attributes import inventory


class gcipuinfo:
    def getDevices(self) -> list[dict[str, str]]:
        return inventory()

    def getNamedAttributeForAll(self, name: str) -> list[str]:
        return [device.get(name, "") for device in inventory()]
