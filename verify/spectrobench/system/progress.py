"""Progress on standard error: a bar on a terminal, plain lines in a log."""

from typing import Self

from tqdm import tqdm

from spectrobench.system import console


class Progress:
    def __init__(self, title: str, total: int, silent: bool = False) -> None:
        self.title, self.total, self.done, self.silent = title, total, 0, silent
        layout = "{desc} {percentage:3.0f}%|{bar:20}| {n}/{total} [{elapsed}<{remaining}]{postfix}"
        self._bar = tqdm(desc=title, total=total, leave=False, disable=silent or None, bar_format=layout)

    def step(self, text: str) -> None:
        self.done += 1
        if not self._bar.disable:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update()
        elif not self.silent:
            console.tell(f"{self.title} [{self.done}/{self.total}] {text}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
