"""A package of so many modules that pip can be caught in the middle of it."""

import zipfile

MODULES = 1200

# Prints the versions that pip believes to be installed, and how many modules have each version.
SURVEY = """
import collections, importlib.metadata, pathlib, sysconfig
site = pathlib.Path(sysconfig.get_path("purelib"))
believed = [each.version for each in importlib.metadata.distributions(name="bulky", path=[str(site)])]
texts = [file.read_text() for file in site.glob("bulky/part*.py")]
print((believed, dict(collections.Counter(text.rpartition("VERSION = ")[2] for text in texts))))
"""


def survey_of(version):
    """What SURVEY prints if that version is whole; or, for None, if nothing of the package is there."""
    return ([], {}) if version is None else ([str(version)], {str(version): MODULES})


def write_wheel(folder, version):
    """Its metadata comes first, as in SciPy's, so pip takes even a part of it for installed."""
    info, file = f"bulky-{version}.dist-info", folder / f"bulky-{version}-py3-none-any.whl"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: bulky\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
        for number in range(MODULES):
            wheel.writestr(f"bulky/part{number}.py", f"VERSION = {version}")
    return file
