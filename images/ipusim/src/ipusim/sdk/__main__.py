"""`python -m ipusim.sdk`: lay the SDK out in an image, or switch the pip guard."""

from __future__ import annotations

import argparse
from pathlib import Path

from ipusim.sdk import frameworks, layout, pip_hook


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ipusim.sdk")
    commands = parser.add_subparsers(dest="command", required=True)
    install = commands.add_parser("install", help="lay out the SDK for this Python")
    install.add_argument("folder", type=Path)
    install.add_argument("--framework", choices=sorted(frameworks.FRAMEWORKS))
    guard = commands.add_parser("guard", help="switch the pip guard for this user")
    guard.add_argument("state", choices=["on", "off"])
    arguments = parser.parse_args()
    if arguments.command == "install":
        layout.install(arguments.folder, arguments.framework)
        print(f"The simulated SDK is in {arguments.folder}.")
        return
    switch = Path(pip_hook.off_switch())
    if arguments.state == "off":
        switch.parent.mkdir(parents=True, exist_ok=True)
        switch.touch()
    else:
        switch.unlink(missing_ok=True)
    print(f"The pip guard is {arguments.state}.")


if __name__ == "__main__":
    main()
