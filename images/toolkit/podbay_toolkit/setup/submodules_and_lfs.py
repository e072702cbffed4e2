"""What a repository keeps elsewhere: submodules and LFS files. What cannot be had is a warning."""

import re
from collections.abc import Callable
from pathlib import Path

from podbay_toolkit.setup.routes import has_keys, https_start
from podbay_toolkit.setup.steps import Outcome, Progress

LISTING_SECONDS = 20  # for saying what is missing, when the time for fetching it has run out

Git = Callable[..., Outcome]


def fetch_submodules(git: Git, folder: Path, until: float, progress: Progress) -> None:
    """Fetch each submodule of a clone, over HTTPS if its address is for SSH and no key opens it."""
    if not (folder / ".gitmodules").exists():
        return
    listed = git(
        "-C",
        str(folder),
        "config",
        "-f",
        ".gitmodules",
        "--get-regexp",
        r"\.(path|url)$",
        until=until,
        quiet=True,
    )
    starts = {start for url in re.findall(r"\.url (.+)", listed.output) if (start := https_start(url))}
    over_https = [word for ssh, https in starts for word in ("-c", f"url.{https}.insteadOf={ssh}")]
    ways = [[], over_https] if over_https and has_keys() else [over_https]
    for path in re.findall(r"\.path (.+)", listed.output):  # one by one, so that each fails alone
        update = ("submodule", "update", "--init", "--recursive", "--progress", "--", path)
        if not any(git("-C", str(folder), *way, *update, until=until).ok for way in ways):
            progress.warn(
                f"The submodule {path} could not be fetched, so its folder is empty. See the log; "
                "then run `git submodule update --init --recursive` in a terminal."
            )


def fetch_large_files(git: Git, folder: Path, until: float, progress: Progress) -> None:
    """Fetch the Git LFS files of a clone and of its submodules."""
    checkouts = (
        [each.parent for each in folder.rglob(".git")] if (folder / ".gitmodules").exists() else [folder]
    )
    pointers = []
    for checkout in checkouts:
        here = ("-C", str(checkout))
        attributes = ("grep", "-q", "-F", "filter=lfs", "--", ":(glob)**/.gitattributes")
        if git(*here, *attributes, until=until + LISTING_SECONDS, quiet=True).ok:
            progress.log("Fetching large files")
            git(*here, "lfs", "pull", until=until)
            listed = git(*here, "lfs", "ls-files", until=until + LISTING_SECONDS, quiet=True).output
            names = re.findall(r"^[0-9a-f]+ - (.+)", listed, re.MULTILINE)
            pointers += [str(checkout.relative_to(folder) / name) for name in names]
    if pointers:
        more = f" and {len(pointers) - 10} more" if len(pointers) > 10 else ""
        progress.warn(
            f"These Git LFS files are only pointers: {', '.join(pointers[:10])[:700]}{more}. "
            "See the log; then run `git lfs pull` in a terminal."
        )
