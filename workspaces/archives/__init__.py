"""The one way to pack, unpack and compare a tree of files: for moves, forks, downloads, backups and `cp`."""

from workspaces.archives.digests import tree_digest
from workspaces.archives.packing import Packer
from workspaces.archives.streams import reader
from workspaces.archives.unpacking import content_of, safe_members, unpack

__all__ = ["Packer", "content_of", "reader", "safe_members", "tree_digest", "unpack"]
