"""Telling whether two builds have made the same, though each has run in a folder of its own."""

import hashlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from harness.suite.model import Tree

# As in <elf.h>, for 64 bits and little-endian.
_MAGIC = b"\x7fELF\x02\x01"
_SECTION_TABLE = struct.Struct("<40xQ10xHHH")  # its offset, the size of an entry, their number, and that of the names
_SECTION = struct.Struct("<IIQQQQ")  # its name, type, flags, address, offset and size
_SHF_ALLOC, _SHT_NOBITS = 0x2, 8


def library_digest(path: Path, tree: Tree) -> str | None:
    """Of the sections that are loaded, less the build's folders. None if it is no library that can be taken apart.

    The rest is debugging information, and the build id is a hash of that too.
    """
    try:
        sections = list(_loaded_sections(path.read_bytes()))
    except (OSError, ValueError, IndexError, struct.error):
        return None
    digest = hashlib.sha256()
    for header, content in sections:
        for folder, name in ((tree.root, b"$ROOT"), (tree.prefix, b"$PREFIX")):
            content = content.replace(os.fsencode(str(folder)), name)
        digest.update(repr(header).encode() + content)
    return digest.hexdigest() if sections else None


def _loaded_sections(data: bytes) -> Iterator[tuple[object, bytes]]:
    if not data.startswith(_MAGIC):
        return
    start, stride, count, names = _SECTION_TABLE.unpack_from(data)
    sections = [_SECTION.unpack_from(data, start + number * stride) for number in range(count)]
    names_offset = sections[names][4]
    for name_offset, kind, flags, address, offset, size in sections:
        name = data[names_offset + name_offset : data.index(0, names_offset + name_offset)]
        if flags & _SHF_ALLOC and name != b".note.gnu.build-id":
            yield (name, kind, flags, address, size), b"" if kind == _SHT_NOBITS else data[offset : offset + size]


def is_package_metadata(path: Path) -> bool:
    return path.name in ("METADATA", "PKG-INFO") and path.parent.suffix in (".dist-info", ".egg-info")


def metadata_fields(path: Path) -> str:
    """Less the description that follows them, which is the project's README."""
    return path.read_bytes().partition(b"\n\n")[0].decode(errors="replace")
