"""Reads a mirror of Debian. Only what Debian has signed is trusted, so any mirror will do."""

import hashlib
import io
import lzma
import tarfile

import httpx
import pysequoia
from debian.arfile import ArError, ArFile
from debian.deb822 import Packages, PkgRelation, Release

from workspaces.agent.errors import HostError
from workspaces.agent.images.cache import build_failed
from workspaces.agent.network import operator_settings

# Debian 12's archive key and its stable release key, by fingerprint. The keys come from the mirror.
SIGNERS = {"b8b80b5b623eab6ad8775c45b7c5d7d6350947f8", "4d64fec119c2029067d6e791f8d2585b8783d481"}
INDEX = "main/binary-amd64/Packages.xz"
KEYRING = "./usr/share/keyrings/debian-archive-keyring.gpg"

Index = dict[str, bytes]  # each package's entry; to parse all sixty thousand would take long


def connect(mirror: str) -> httpx.Client:
    """Make a client whose paths are relative to the mirror."""
    trust = operator_settings.ssl_context()
    return httpx.Client(base_url=f"{mirror.rstrip('/')}/", verify=trust, timeout=120, follow_redirects=True)


def signed_index(client: httpx.Client, codename: str) -> Index:
    """Download the list of a release's packages, and check Debian's signature over it."""
    packed, signed = (_download(client, f"dists/{codename}/{name}") for name in (INDEX, "InRelease"))
    try:
        entries = lzma.decompress(packed).strip().split(b"\n\n")
        index = {entry.partition(b"\n")[0].removeprefix(b"Package: ").decode(): entry for entry in entries}
        keys = _signing_keys(download_package(client, Packages(index["debian-archive-keyring"])))
        release = Release(pysequoia.verify(bytes=signed, store=lambda _: keys).bytes)
    except (lzma.LZMAError, ArError, tarfile.TarError, KeyError, ValueError, RuntimeError) as error:
        raise _untrusted("its index does not bear Debian's signature") from error
    listed = {entry["name"]: entry["sha256"] for entry in release["SHA256"]}
    if release["Codename"] != codename or listed.get(INDEX) != hashlib.sha256(packed).hexdigest():
        raise _untrusted("its list of packages is not the one that Debian signed")
    return index


def essential_packages(index: Index, extra: list[str]) -> list[Packages]:
    """Choose Debian's essential packages and `extra`, with all that they depend on."""
    pending = [*extra, *(name for name, entry in index.items() if b"\nEssential: yes" in entry)]
    chosen: dict[str, Packages] = {}
    while pending:
        name = pending.pop()
        if name in chosen or name not in index:  # a virtual package, which an extra one provides
            continue
        chosen[name] = package = Packages(index[name])
        needs = ", ".join(package[field] for field in ("Pre-Depends", "Depends") if field in package)
        for need in PkgRelation.parse_relations(needs) if needs else []:
            choices = [choice["name"] for choice in need]
            if not set(choices) & set(extra):
                pending.append(choices[0])
    return [chosen[name] for name in sorted(chosen)]


def download_package(client: httpx.Client, package: Packages) -> bytes:
    """Download a package, and check its hash."""
    deb = _download(client, package["Filename"].lstrip("/").replace("://", ""))  # only ever from the mirror
    if hashlib.sha256(deb).hexdigest() != package["SHA256"]:
        raise _untrusted(f"{package['Filename']} does not have its listed hash")
    return deb


def files_of(deb: bytes) -> tarfile.TarFile:
    """Open the files that a package installs."""
    [data] = (member for member in ArFile(fileobj=io.BytesIO(deb)) if member.name.startswith("data.tar"))
    return tarfile.open(fileobj=io.BytesIO(data.read()))


def _signing_keys(keyring_package: bytes) -> list[pysequoia.Cert]:
    with files_of(keyring_package) as files:
        keyring = (files.extractfile(KEYRING) or io.BytesIO()).read()
    return [key for key in pysequoia.Cert.split_bytes(keyring) if key.fingerprint in SIGNERS]


def _download(client: httpx.Client, path: str) -> bytes:
    try:
        return client.get(path).raise_for_status().content
    except httpx.HTTPError as error:
        raise build_failed("The base image", f"{path} could not be downloaded ({error})") from error


def _untrusted(cause: str) -> HostError:
    return HostError(
        f"The base image could not be built, as the Debian mirror cannot be trusted: {cause}. "
        "Try again once it has finished updating, or set PODBAY_DEBIAN_MIRROR to another."
    )
