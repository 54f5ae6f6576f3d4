"""What the check `memory` adds to `verify default`."""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial

from perf.common import interleaved, show

VERIFY = "import sys; from spectrobench.cli import main; sys.exit(main(['verify', 'default']))"
WITHOUT_MEMORY = """
from spectrobench.results import Check
from spectrobench.verification import one_case
one_case.check_memory = lambda case, start: Check("pass", name="memory")
"""


def seconds_of(program: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    pairs = parser.parse_args().pairs
    figures = interleaved(partial(seconds_of, VERIFY), partial(seconds_of, WITHOUT_MEMORY + VERIFY), pairs)
    row = ["`verify default`, over the same without `memory`", *figures, "at most 1.15"]
    show(["What", "Medians", "Ratio", "Target"], [row])


if __name__ == "__main__":
    main()
