"""Follows a guide to the letter. `python tests/guides.py BIN` follows "Check a library" with the programs in BIN."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/library.md"


def follow(folder, programs, variables, page=PAGE):
    """A block of code is saved under the name in its first line. A block of text must be in the last output."""
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    variables, output = {**variables, **identity, "PATH": f"{programs}{os.pathsep}{variables['PATH']}"}, ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind == "sh":
            done = subprocess.run(["bash", "-ec", block], cwd=folder, env=variables, capture_output=True, text=True)
            output = done.stdout + done.stderr
            expected = int(block.partition("# exits ")[2][:1] or 0)
            assert done.returncode == expected and "Traceback" not in output, output
        elif kind == "text":
            assert block.strip("\n") in output, output
        elif kind != "console":
            Path(folder, block.split()[1]).write_text(block)
    return output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(follow(scratch, Path(sys.argv[1]).absolute(), os.environ))
