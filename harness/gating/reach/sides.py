"""The C++ files of a gate's base and of its head."""

from collections.abc import Iterable
from pathlib import Path

from harness.gating.reach.codebase import Codebase, Texts
from harness.gating.reach.definitions import Definition
from harness.project.checkout import Checkout
from harness.project.suffixes import C_SUFFIXES


class Sides:
    def __init__(self, base_root: Path, head_root: Path, files: Iterable[str], edited: Iterable[str]) -> None:
        self.edited = [file for file in edited if file.endswith(C_SUFFIXES)]
        paths = {file: head_root / file for file in (*files, *self.edited) if file.endswith(C_SUFFIXES)}
        texts = Texts()
        self.base = Codebase(base_root, paths | {file: base_root / file for file in self.edited}, texts)
        self.head = Codebase(head_root, paths, texts)

    @staticmethod
    def of(base: Checkout) -> "Sides":
        assert base.diff and base.working_tree
        edited = (edit.name for edit in base.diff.edits if edit.changes_code)
        return Sides(base.root, base.working_tree, base.diff.names, edited)

    def changed(self, file: str) -> list[Definition]:
        """The definitions that only one side's file has."""
        old, new = (
            {(each.scope, each.text): each for each in side.definitions(file)} for side in (self.base, self.head)
        )
        return [each for key, each in (old | new).items() if (key in old) != (key in new)]
