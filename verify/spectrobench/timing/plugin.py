"""The asv plugin. asv has no hooks around verdicts, machines or saving, so `setup` replaces a few of its functions.

Each wrapper takes the function that it replaces as its first argument, and its docstring gives the reason.
"""

import contextlib
import functools
import json
import os
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.commands import asv_profiling, compare, find, publish, run
from asv.console import log
from asv.machine import Machine, MachineCollection
from asv.results import Results, get_existing_hashes

from spectrobench.errors import NotMeasured, SuiteError
from spectrobench.project.git import git
from spectrobench.results import WORKING_TREE, machine_name
from spectrobench.store.records import take_turn
from spectrobench.system.files import write_atomically
from spectrobench.timing import clashes, site, skipping, stored, tracks
from spectrobench.timing.bare_asv import UnreadableResults, our_exit_codes, session_of
from spectrobench.timing.environment import CurrentPython  # asv finds it among the subclasses of its own
from spectrobench.timing.session import Original


def _measure(original: Original, conf: Any, *arguments: Any, **options: Any) -> Any:
    """A bad suite stops the command before anything is written, runs take turns, and asv never prompts."""
    with session_of(conf) as session:
        if options.get("range_spec") == "EXISTING" and WORKING_TREE in get_existing_hashes(conf.results_dir):
            raise SuiteError("EXISTING includes results of the working tree, which is no commit. Give a range.")
        project, name = session.project, machine_name(options.get("machine"))
        if options.get("range_spec") == "TAGS" and project.tree:  # asv would file results under each tag's name
            tags = git(project.tree, "tag", "--list", "--sort=-creatordate").splitlines()
            options["range_spec"] = list(dict.fromkeys(project.resolve(f"refs/tags/{tag}") for tag in tags))
        session.folder = None if options.get("dry_run") or options.get("skip_save") else conf.results_dir
        session.names_a_commit = bool(options.get("set_commit_hash"))
        machine = Machine.get_defaults() | {"machine": name}
        with contextlib.suppress(util.UserError):
            machine |= MachineCollection.load(name)
        # asv rewrites the file that it reads. Concurrent runs would race on the one in the home folder.
        options |= {"machine": "this one", "_machine_file": str(session.scratch / "machines.json")}
        MachineCollection.save(options["machine"], machine, options["_machine_file"])
        results, name = Path(conf.results_dir), machine["machine"]
        clashes.refuse_run(results, project, name)
        with take_turn(results, name):
            clashes.refuse_run(results, project, name)  # the run that this one waited for may be of another suite
            code = original(conf, *arguments, **options)
            if not code and any(options.get(option) for option in skipping.OPTIONS):
                return skipping.exit_code(session, results / name, bool(options.get("skip_existing_commits")))
            return code


def _discover(original: Original, conf: Any, repo: Any, envs: Any, commits: Any, **options: Any) -> Benchmarks:
    """The benchmarks come from the session's plan, in any environment, and are narrowed to `--case`."""
    with session_of(conf) as session:
        if isinstance(regex := options.get("regex"), str) and regex[1:-1] in session.entries:
            options["regex"] = regex.removesuffix("$") + r"\("  # `asv profile NAME` would not match its parameters
        return session.discovered(original(conf, repo, envs, commits, **options), commits, envs)


def _run_benchmarks(
    original: Original, benchmarks: Benchmarks, env: Any, results: Results | None = None, **options: Any
) -> Results:
    """No verdict, no timing. Only `asv profile` gives no results."""
    if (options.get("launch_method") or benchmarks._conf.launch_method) == "spawn":
        os.environ["SPECTROBENCH_LAUNCH"] = "spawn"
    with session_of(benchmarks._conf) as session:
        if results is not None:
            session.run(original, benchmarks, env, results, **options)
            return results
        commit = env.commit if isinstance(env, CurrentPython) else env.installed_commit_hash
        results = Results({"machine": machine_name()}, {}, commit, None, env.python, env.name, env.env_vars)
        session.run(original, benchmarks, env, results, **options)
        if missing := [name for name in benchmarks if not results.has_profile(name)]:
            error = util.UserError if session.project.failures else NotMeasured  # asv exits 1 for the first
            raise error(f"{missing[0]} has no profile: only a time_ benchmark of a case that passed is run.")
        return results


def _load_results(_: Original, path: str, machine_name: str | None = None) -> Results:
    """asv loads some damaged files without a word, and ends in a traceback on others."""
    try:
        return stored.read(path, machine_name)
    except ValueError as error:
        raise UnreadableResults(f"{path}: {error}. Restore or remove it.") from None


def _write_json(_: Original, path: str, data: Any, api_version: int | None = None, compact: bool = False) -> None:
    """asv writes in place, which Ctrl-C or a full disk would leave half done."""
    data = data if api_version is None else {**data, "version": api_version}
    text = json.dumps(data) if compact else json.dumps(data, indent=4, sort_keys=True)
    # asv saves its lists before anything is verified. On a full disk, that must not keep a failure from being found.
    if not (os.path.isfile(path) and Path(path).read_bytes() == text.encode()):
        write_atomically(Path(path), text)


def _unroll_result(original: Original, name: str, *arguments: Any) -> Any:
    """`compare` and `continuous` would call a rise in throughput or noise a regression."""
    return () if tracks.is_diagnostic(name) else original(name, *arguments)


def _publish(_: Original, conf: Any, **options: Any) -> None:
    """Only timings with a verdict are published, with report.html, and the old site stays until the new is whole."""
    with our_exit_codes():
        for path, cause in site.publish(conf, **options).items():
            log.warning(f"skipped {path}: {cause}")


# The class, or each module that holds the function; its name; the wrapper.
REPLACEMENTS: tuple[tuple[tuple[Any, ...], str, Original], ...] = (
    ((run.Run,), "run", _measure),
    ((find.Find,), "run", _measure),
    ((Benchmarks,), "discover", _discover),
    ((run, find, asv_profiling), "run_benchmarks", _run_benchmarks),
    ((Results,), "load", _load_results),
    ((util,), "write_json", _write_json),
    ((compare,), "unroll_result", _unroll_result),
    ((publish.Publish,), "run", _publish),
)


@functools.cache
def setup() -> None:
    for owners, name, wrapper in REPLACEMENTS:
        for owner in owners:
            original = getattr(owner, name)
            replacement = functools.update_wrapper(functools.partial(wrapper, original), original)
            setattr(owner, name, staticmethod(replacement) if isinstance(owner, type) else replacement)
