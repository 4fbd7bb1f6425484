"""What the user's Python was seen to read. A worker observes it, and `project/tree_files.py` tells if it changed."""

from enum import StrEnum
from typing import NamedTuple


class Use(StrEnum):
    """How a path was used, and so which changes to it matter."""

    MODULE = "module"  # run as Python, so comments and layout do not
    CONTENT = "content"
    LIBRARY = "library"  # loaded as native code
    INDIRECT = "indirect"  # code that the loader or a compiler's cache brought in. It counts if it lies in the project
    LISTING = "listing"  # the names in a folder
    SIZE = "size"
    EXISTENCE = "existence"
    INSTALLED = "installed"  # one file of a package in site-packages, which stands for all of it
    WRITTEN = "written"  # made by the code itself
    BORROWED = "borrowed"  # a copy of the project read this file from the working tree
    SOUGHT = "sought"  # a module was looked for. In place of a path it has the last part of its name
    # These two have no path.
    LINKS = "links"  # native code may have reached its files through any link
    ANYTHING = "anything"  # it started a process, or could not be observed


class Read(NamedTuple):
    use: Use
    path: str = ""

    @property
    def is_of_content(self) -> bool:
        return self.use in (Use.MODULE, Use.CONTENT, Use.LIBRARY)


Reads = frozenset[Read]

ANYTHING = Read(Use.ANYTHING)
LINKS = Read(Use.LINKS)

UNSEEN_READS = "harness.unseen_reads"  # an audit event: a compiler in this process is about to look for headers
