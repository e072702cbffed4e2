"""The SDK's folder, as cluster guides expect to find it. No file holds its own absolute path."""

from __future__ import annotations

import base64
import hashlib
import re
import sysconfig
import zipfile
from pathlib import Path

from ipusim import SDK_VERSION
from ipusim.sdk.frameworks import FRAMEWORKS, Framework
from ipusim.sdk.metadata import metadata

RELEASE = f"ubuntu_20_04-{SDK_VERSION}"

ENABLE_SCRIPT = """\
# Source this file. The simulator is always on the path; programs test these variables.
_gc_sdk="$(cd "$(dirname "${{BASH_SOURCE:-${{IPUSIM_SDK_DIR:-/opt/gc/poplar}}/{own_path}}}")/{up}" && pwd)"
export POPLAR_SDK_ENABLED="$_gc_sdk/poplar_sdk-{release}/poplar-{release}"
export POPLAR_SDK_PATH="$_gc_sdk/poplar_sdk-{release}"
case ":$PATH:" in *":$POPLAR_SDK_ENABLED/bin:"*) ;; *) export PATH="$POPLAR_SDK_ENABLED/bin:$PATH" ;; esac
unset _gc_sdk
"""

# In a fresh virtual environment, this gives the image's framework and simulator without a download.
IMAGE_PACKAGES_PTH = (
    "import site, sys, sysconfig; "
    "site.addsitedir(sysconfig.get_path('purelib', vars={'base': sys.base_prefix})) "
    "if sys.prefix != sys.base_prefix else None\n"
)


def install(folder: Path, framework_name: str | None) -> None:
    framework = FRAMEWORKS[framework_name] if framework_name else Framework()
    sdk = folder / f"poplar_sdk-{RELEASE}"
    scripts = [sdk / f"{part}-{RELEASE}" / "enable.sh" for part in ("poplar", "popart")]
    for script in [*scripts, sdk / "enable", folder / "enable.sh"]:
        own_path = script.relative_to(folder)
        up = "/".join([".", *[".."] * (len(own_path.parts) - 1)])
        _write(script, ENABLE_SCRIPT.format(own_path=own_path, up=up, release=RELEASE))
    _write(
        folder / "poplar" / "enable.sh",
        ENABLE_SCRIPT.format(own_path="poplar/enable.sh", up="..", release=RELEASE),
    )
    for name in ("g++", "c++"):
        compiler = sdk / f"poplar-{RELEASE}" / "bin" / name
        _write(compiler, Path(__file__).with_name("compiler.sh").read_text())
        compiler.chmod(0o755)
    bounds = {**framework.constraints, **framework.limits}
    _write(folder / "constraints.txt", "".join(f"{name}{bound}\n" for name, bound in sorted(bounds.items())))

    site_packages = Path(sysconfig.get_path("purelib"))
    _write(
        site_packages / "ipusim-pip-guard.pth",
        f"import ipusim.sdk.pip_hook; ipusim.sdk.pip_hook.install({framework_name!r})\n",
    )
    _write(
        site_packages / "ipusim-imports.pth",
        "import ipusim.sdk.import_hook; ipusim.sdk.import_hook.install()\n",
    )
    if framework_name == "tensorflow":
        _write(
            site_packages / "ipusim-tensorflow-1.pth",
            "import ipusim_tensorflow.version_1; ipusim_tensorflow.version_1.install()\n",
        )
    for name, version in framework.provided.items():
        _write(site_packages / _dist_info(name, version) / "METADATA", metadata(name, version))
    for name, needs in framework.waived.items():
        for path in site_packages.glob(f"{name}-*.dist-info/METADATA"):
            _waive(path, needs)
    if framework.wheel:
        _write_wheel(sdk, framework.wheel, framework.provided[framework.wheel])


def _waive(path: Path, needs: tuple[str, ...]) -> None:
    text = re.sub(rf"(?m)^Requires-Dist: ({'|'.join(needs)})(?![\w-]).*\n".encode(), b"", path.read_bytes())
    path.unlink()  # it may be a hard link into the layer below
    path.write_bytes(text)


def _dist_info(name: str, version: str) -> str:
    return f"{name.replace('-', '_')}-{version}.dist-info"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _write_wheel(folder: Path, name: str, version: str) -> None:
    info = _dist_info(name, version)
    files = {
        f"{name}-image-packages.pth": IMAGE_PACKAGES_PTH,
        f"{info}/METADATA": metadata(name, version),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: ipusim\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
