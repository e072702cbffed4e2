"""Home folders: one for each person and workspace, with the workspace's shared folders inside.

All of this runs while the workspace has no sandbox, so nothing changes between a look and a rename.
"""

import os
import stat
from pathlib import Path

from workspaces.agent.volumes.folders import WorkspaceFolder
from workspaces.filesystem import Owner, make_folder
from workspaces.protocol import Home

# Where common tools keep a sign-in, or the commands into which one was typed.
CREDENTIAL_FILES = (
    *(".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".ssh", ".gnupg"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".huggingface/token"),
    *(".netrc", ".kaggle", ".config/kaggle", ".comet.config", ".config/wandb", ".databrickscfg"),
    *(".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".config/rclone", ".pgpass", ".my.cnf"),
    *(".kube", ".docker/config.json", ".config/podbay", ".pypirc", ".config/pip", ".pip", ".npmrc", ".env"),
    *(".bash_history", ".python_history", ".ipython/profile_default/history.sqlite"),
)
COMMON_HOME, SET_ASIDE = "home", "set-aside"
_NOTICE_DUE = ".owner-not-told"


def attach_shared_folders(workspace: WorkspaceFolder, owner: Owner, *, as_links: bool) -> None:
    """Give the home a mount point for each shared folder, or a link where the runtime cannot mount.

    A link that the person made there themselves, such as to /storage, stays.
    """
    _make_enterable(workspace.home)
    for folder in workspace.shared:
        place, link = workspace.home / folder.name, Path("../..", folder.name)
        if place.is_symlink() and place.readlink() == link:
            if as_links:
                continue
            place.unlink()
        elif _is_folder(place):
            if not as_links and not os.listdir(place):
                continue
            _merge(place, folder)
        elif os.path.lexists(place):
            continue
        if as_links:
            place.symlink_to(link)
        else:
            make_folder(place, 0o755, owner)


def mounted_in_home(workspace: WorkspaceFolder) -> list[Path]:
    """List the shared folders for which the home has a mount point."""
    return [folder for folder in workspace.shared if _is_folder(workspace.home / folder.name)]


def make_common_home_personal(workspace: WorkspaceFolder, home: Home) -> None:
    """Make the home that all members used one person's. If this is cut off, the next call finishes it."""
    common = workspace.root / COMMON_HOME
    if not _is_folder(common):
        return
    _make_enterable(common)
    if home.common_was_shared:
        _set_credentials_aside(common, workspace.root / SET_ASIDE)
    for folder in workspace.shared:
        if _is_folder(common / folder.name):
            _merge(common / folder.name, folder)
    workspace.homes.mkdir(mode=0o700, exist_ok=True)
    common.rename(workspace.homes / str(home.common_goes_to))


def set_aside_notice(workspace: WorkspaceFolder) -> str:
    """Say which credential files were set aside. It is blank if none were, or after `dismiss_notice`."""
    aside = workspace.root / SET_ASIDE
    if not (aside / _NOTICE_DUE).exists():
        return ""
    names = ", ".join(f"~/{name}" for name in CREDENTIAL_FILES if os.path.lexists(aside / name))
    return (
        "Home folders are personal now, and this workspace's went to its owner. Others could use it, so "
        f"these credential files were set aside: {names}. Sign in to those services again. Nothing was "
        f"deleted: the operator finds them in the storage pool, in {workspace.root.name}/{SET_ASIDE}."
    )


def dismiss_notice(workspace: WorkspaceFolder) -> None:
    """Note that the owner has had the notice."""
    (workspace.root / SET_ASIDE / _NOTICE_DUE).unlink(missing_ok=True)


def _set_credentials_aside(common: Path, aside: Path) -> None:
    """Move credential files to a folder that no sandbox has, and no copy takes along."""
    for name in CREDENTIAL_FILES:
        folders = [common / parent for parent in reversed(Path(name).parents)]
        if all(map(_is_folder, folders)) and os.path.lexists(common / name):
            aside.mkdir(mode=0o700, exist_ok=True)
            (aside / _NOTICE_DUE).touch()
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (common / name).rename(aside / name)


def _merge(source: Path, target: Path) -> None:
    """Move a folder's content to `target`, replacing nothing there, and remove the folder."""
    _make_enterable(source)
    if not target.exists():
        source.rename(target)
        return
    for entry in source.iterdir():
        name = entry.name
        while os.path.lexists(target / name):
            name = f"{entry.name[:60]}.{os.urandom(3).hex()}"
        entry.rename(target / name)
    source.rmdir()


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _make_enterable(folder: Path) -> None:
    """Let the folder's owner in. An agent that is not root is bound by the modes that a sandbox has set."""
    if (mode := folder.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(mode | stat.S_IRWXU)
