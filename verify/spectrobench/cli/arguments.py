"""The commands' arguments, and the functions that validate them. Those import what they need only when called."""

import argparse
import errno
import math
import os
import re
from pathlib import Path

from spectrobench.system import VERSION
from spectrobench.system.files import is_stream

EXIT_CODES = """exit codes:
  0  all that ran passed
  1  an implementation is wrong, crashed or hung
  2  bad arguments or suite; nothing ran
  3  slower than the baseline, or a stream has a longer delay
  4  not measured: evidence is missing for a case, a required device or the baseline, or spectrobench itself failed"""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="spectrobench",
        description="Verify spectrogram and mel transforms, then time them. A timing counts only if its case passed.",
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"spectrobench {VERSION}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    _add_verifying_options(command("verify", "check values, gradients and determinism"))
    _add_run_options(command("run", "verify, time through asv, publish, and print the table"))
    _add_compare_options(command("compare", "verify, then give each implementation's speed-up over another"))
    _add_gate_options(command("gate", "decide whether the working tree may be released"))
    _add_explain_options(command("explain", "run one case in the foreground, and save what its failure needs"))
    _add_identify_options(command("identify", "probe a front end, and print a suite that describes it"))
    listing = command("list", "print the cases of a suite")
    _add_selecting_options(listing)
    listing.set_defaults(list=True)
    command("init", "add a suite, an asv configuration and a CI workflow to this repository")
    command("publish", "write asv's site and report.html from the stored results")
    merge = command("merge", "join the results folders of shards and machines into this project's")
    merge.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a results folder, or one around it")
    command("schema", "print the JSON Schema of a suite")
    return top


def _add_selecting_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("suite", nargs="?", metavar="SUITE", help="a YAML file, or a shipped suite such as quick, default or full")
    add("--case", action="append", default=[], metavar="PATTERN", help="only these cases, like mel/*/n_fft=512/cpu")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only part I of N, counted from 1")


def _add_verifying_options(command: argparse.ArgumentParser) -> None:
    """Add the options that `verify`, `run`, `compare` and `gate` all take."""
    _add_selecting_options(command)
    add = command.add_argument
    add("--list", action="store_true", help="print the selected cases and stop")
    add("--require", action="append", default=[], type=_device, metavar="DEVICE", help="exit 4 unless it is measured")
    add("--jobs", type=_count, metavar="N", help="cases to verify at once (default: what cores and memory hold)")
    add("--machine", metavar="NAME", help="a stable name for this host (default: $SPECTROBENCH_MACHINE or its own)")
    add("--json", type=_output, metavar="FILE", help="write a JSON report")
    add("--junit", type=_output, metavar="FILE", help="write JUnit XML")
    add("--markdown", type=_output, metavar="FILE", help="write a summary for a pull request")


def _add_run_options(command: argparse.ArgumentParser) -> None:
    _add_verifying_options(command)
    add = command.add_argument
    add("--rounds", type=int, choices=range(1, 101), metavar="N", help="for wall times (default: 2)")
    add("--no-turns", action="store_true", help="take wall times alone, without relative and speedup")
    add("--budget", type=_positive, metavar="SECONDS", help="time to spend on measuring ratios")


def _add_compare_options(command: argparse.ArgumentParser) -> None:
    _add_verifying_options(command)
    add = command.add_argument
    add("--against", type=_text, metavar="NAME", help="that other one (default: the first)")
    add("--budget", type=_positive, metavar="SECONDS", help="time to spend on measuring ratios")


def _add_gate_options(command: argparse.ArgumentParser) -> None:
    _add_verifying_options(command)
    add_one_of = command.add_mutually_exclusive_group().add_argument
    add_one_of("--baseline", type=_text, metavar="REV", help="compare with this commit or tag")
    add_one_of("--baseline-python", type=_text, metavar="EXE", help="compare with this interpreter's environment")
    add = command.add_argument
    add("--threshold", type=_positive, metavar="PERCENT", help="the slowdown that blocks (default: 10)")
    add("--budget", type=_positive, metavar="SECONDS", help="time to spend on process pairs")
    add("--strict", action="store_true", help="exit 4 if a comparison is inconclusive")


def _add_explain_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("suite", nargs="?", metavar="SUITE", help="a YAML file, or a shipped suite")
    add("--case", action="append", default=[], metavar="ID", help="its id, or a pattern that matches it alone")
    add("--out", type=Path, metavar="DIR", help="for arrays, picture and script (default: under .asv/explain)")
    add("--pdb", action="store_true", help="open the debugger at the exception, or on the arrays")
    add("--profile", action="store_true", help="list its operators by time, beside another implementation's")
    add_one_of = command.add_mutually_exclusive_group().add_argument
    add_one_of(
        "--against", type=_text, metavar="NAME", help="profile beside this implementation (default: the first other)"
    )
    add_one_of("--baseline", type=_text, metavar="REV", help="profile beside this commit or tag")
    add_one_of("--baseline-python", type=_text, metavar="EXE", help="profile beside this interpreter's environment")
    command.set_defaults(list=False, shard=(1, 1))


def _add_identify_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add_one_of = command.add_mutually_exclusive_group(required=True).add_argument
    add_one_of("factory", nargs="?", metavar="FACTORY", help="module:name of what builds it, or FILE.onnx")
    add_one_of(
        "--command",
        dest="program",
        type=_text,
        metavar="TEXT",
        help="a program with its arguments, like './mel {input.wav} {output.raw}'",
    )
    add("--sample-rate", type=_rate, required=True, metavar="HZ", help="of the audio that it expects")
    add("--function", action="store_true", help="FACTORY is a plain function, called with the audio")
    add("--keyword", action="append", default=[], type=_keyword, metavar="NAME=VALUE", help="pass this to it")
    add(
        "--call-keyword",
        action="append",
        default=[],
        type=_keyword,
        metavar="NAME=VALUE",
        help="pass this at each call, beside the audio",
    )
    add(
        "--select",
        metavar="KEY",
        help="the element of its result to use (default: the first with bands and frames)",
    )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise argparse.ArgumentTypeError(f"{text!r} should be I/N with I from 1 to N, like 2/4")
    return int(match[1]), int(match[2])


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,2}", text):
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number from 1 to 999")
    return int(text)


def _rate(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{2,5}", text):
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number of Hz from 100 to 999999, like 16000")
    return int(text)


def _keyword(text: str) -> tuple[str, object]:
    from spectrobench.errors import SuiteError
    from spectrobench.suite import document, fields

    name, sign, value = text.partition("=")
    try:
        if sign and name.isidentifier():
            return name, fields.plain(document.parse(name, value.encode()).data)
    except (SuiteError, ValueError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} should be NAME=VALUE with a value in YAML, like n_mels=80")


def _device(text: str) -> str:
    from spectrobench.suite.fields import device_name

    try:
        return device_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+([eE]-?\d+)?%?", text) or not 0 < float(text.removesuffix("%")) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} should be a positive number")
    return float(text.removesuffix("%"))


def _text(text: str) -> str:
    if not text.strip():  # an unset variable in CI must not turn the comparison off
        raise argparse.ArgumentTypeError("should not be empty")
    return text


def _output(text: str) -> Path:
    """Refuse a file that cannot be written now, and not after a long run."""
    path = Path(text)
    try:
        writable = _is_writable(path)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r:.100}: {error.strerror}") from None
    if not writable:
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r}")
    return path


def _is_writable(path: Path) -> bool:
    if path.is_dir():
        return False
    nearest = next(parent for parent in path.absolute().parents if parent.exists())  # missing folders will be made
    if any(len(os.fsencode(part)) > os.pathconf(nearest, "PC_NAME_MAX") for part in path.parts):
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    return is_stream(path) or (nearest.is_dir() and os.access(nearest, os.W_OK))
