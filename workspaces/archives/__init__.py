"""The one way to pack, unpack and compare a tree of files: for moves, forks, downloads, backups and `cp`.

The toolkit carries a copy of this package into sandboxes, so it imports nothing but the standard library.
"""

from workspaces.archives.digests import tree_digest
from workspaces.archives.packing import Packer, create, packed_blocks
from workspaces.archives.streams import reader
from workspaces.archives.unpacking import content_of, open_stream, safe_members, unpack, write_content

__all__ = [
    "Packer",
    "content_of",
    "create",
    "open_stream",
    "packed_blocks",
    "reader",
    "safe_members",
    "tree_digest",
    "unpack",
    "write_content",
]
