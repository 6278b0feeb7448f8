"""The frames that were taught from whole prints, kept apart from those prints, which are removed in time."""

from __future__ import annotations

from pathlib import Path

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.teach.teaching import Example, examples_in


class Lessons:
    """The last lesson and the one before, in the model file's container, so that `teach --examples-from` reads them."""

    def __init__(self, folder: Path) -> None:
        self._last, self._before = folder / "lesson.eim", folder / "lesson-before.eim"

    @property
    def exist(self) -> bool:
        return self._last.is_file()

    def examples(self) -> list[Example]:
        return examples_in(ModelFile.open(self._last)) if self.exist else []

    def add(self, examples: list[Example]) -> None:
        if examples == self.examples():
            return
        members = {f"examples/{number}.jpg": example.jpeg for number, example in enumerate(examples)}
        listed = [{"file": name, "label": example.label} for name, example in zip(members, examples, strict=True)]
        if self.exist:
            ModelFile.open(self._last).save(self._before)
        ModelFile({"taught": {"examples": listed}}, members).save(self._last)

    def undo(self) -> None:
        try:
            if self._before.is_file():
                self._before.replace(self._last)
            else:
                self._last.unlink(missing_ok=True)
        except OSError as error:
            raise EdgeinferError(f"cannot remove {self._last}: {one_line(error)}") from error
