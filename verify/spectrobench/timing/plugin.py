"""This is the plugin that asv loads. It adds an environment type, and replaces a few of asv's functions.

asv has no hooks around verdicts, machines or saving. Each wrapper below takes the function that it replaces as its
first argument, and its docstring gives the reason.
"""

import atexit
import contextlib
import functools
import json
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.commands import asv_profiling, compare, find, publish, run
from asv.console import log
from asv.environment import Environment
from asv.machine import Machine, MachineCollection
from asv.results import Results, get_existing_hashes

from spectrobench.errors import Exit, InternalError, NotMeasured, SpectrobenchError, SuiteError
from spectrobench.project.git import git
from spectrobench.project.project import Project
from spectrobench.project.workspace import ENVIRONMENT_TYPE, suite_name
from spectrobench.results import WORKING_TREE, machine_name
from spectrobench.store.records import machine_lock
from spectrobench.suite.load import load, warnings
from spectrobench.system import console
from spectrobench.system.files import write_atomically
from spectrobench.timing import definitions, results_file, site, suites
from spectrobench.timing.session import AsvFunction, Session

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
BUILD_KEYS = ("build_command", "install_command", "uninstall_command")
SKIP_OPTIONS = ("skip_successful", "skip_failed", "skip_existing_commits")
ASV_BENCHMARK_FAILED = 2  # asv's own exit code


@contextlib.contextmanager
def session_of(conf: Any) -> Iterator[Session]:
    """Find the session on the configuration, which asv hands to every command.

    `spectrobench run` brings its own, and reports errors itself. A command of asv's gets one at its first need.
    """
    session = getattr(conf, "spectrobench_session", None)
    if session and session.is_our_command:
        yield session
        return
    with _our_exit_codes():
        conf.spectrobench_session = session or _start_session(conf)
        yield conf.spectrobench_session


def _start_session(conf: Any) -> Session:
    console.clean_up_on_signals()
    suite = load(suite_name(vars(conf)))
    for warning in warnings(suite, suite.cases):
        log.warning(warning)
    if not Path(conf.repo).is_dir():
        raise SpectrobenchError('"repo" in the asv configuration must be a local folder, such as "."')
    session = Session(Project(suite, Path(conf.repo)))
    atexit.register(session.close)
    return session


@contextlib.contextmanager
def _our_exit_codes() -> Iterator[None]:
    """End asv with spectrobench's code for an error. It would exit 1, which says that an implementation is wrong."""
    try:
        with interruptions_restored():
            yield
    except KeyboardInterrupt:
        log.error("Interrupted.")
        sys.exit(int(Exit.INTERRUPTED))
    except SpectrobenchError as error:
        log.error(str(error))
        sys.exit(int(error.exit_code))
    except util.UserError:  # asv's own complaints keep its code
        raise
    except (OSError, util.ProcessError) as error:
        log.error(str(error))
        sys.exit(int(Exit.NOT_MEASURED))
    except Exception as error:
        log.error(str(InternalError.of(error)))
        sys.exit(int(Exit.NOT_MEASURED))


@contextlib.contextmanager
def interruptions_restored() -> Iterator[None]:
    """asv answers Ctrl-C with an error of its own. Raise the interruption in its place."""
    try:
        yield
    except util.UserError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


class UnreadableResults(NotMeasured, util.UserError):
    """asv skips such a file with a warning where it can. Elsewhere it ends the command as not measured."""


class CurrentPython(Environment):
    """This environment is the running interpreter, so that torch is not installed a second time.

    asv finds it among the subclasses of `Environment`. It is not an `ExistingEnvironment`, because asv saves nothing
    for those, and refuses them ranges and `continuous`. The session checks each commit out, so nothing is installed.
    """

    tool_name = ENVIRONMENT_TYPE
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        self._tagged_env_vars = tagged_env_vars
        with session_of(conf) as session:
            _refuse_what_cannot_be_done(conf, python, requirements, tagged_env_vars)
            found = session.interpreter_of(self).environment(session.project.suite)
        # Requirements name the environment, so an upgrade starts new files instead of relabelling old ones.
        self._requirements = {name: found.get(name, "none") for name in ("torch", "torchaudio", "gpu")}
        super().__init__(conf, PYTHON, self._requirements, tagged_env_vars)
        self.import_path: list[str] = []
        self.commit: str | None = None  # the last that asv asked for

    def create(self) -> None:
        pass

    def checkout_project(self, repo: Any, commit_hash: str) -> None:
        pass

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self.commit = commit_hash

    def run(self, args: list[str], **options: Any) -> Any:
        options["env"] = {**options.get("env", os.environ), **self._global_env_vars, **self.env_vars}
        if self.import_path:
            options["env"]["ASV_PYTHONPATH"] = os.pathsep.join(self.import_path)
        return util.check_output([sys.executable, *args], **options)


def _refuse_what_cannot_be_done(conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
    instead = "Run spectrobench in each environment, or compare two with `spectrobench gate --baseline-python`."
    problems = []
    if requirements:
        problems.append(f'"matrix.req" asks for {", ".join(requirements)}, but nothing is installed. {instead}')
    if str(python) not in (PYTHON, platform.python_version(), sys.executable):
        problems.append(f'"pythons" asks for {python}, but all runs in this Python {PYTHON}. {instead}')
    for (_, name), value in tagged_env_vars.items():
        if not isinstance(value, str) or "=" in name or "\0" in name + value:
            problems.append(f'"matrix.env" should give {name} a list of texts, such as ["1", "2"].')
    problems += [f'"{key}" is not run. Use `project.build` in the suite.' for key in BUILD_KEYS if getattr(conf, key)]
    if problems:
        raise SuiteError(f"in the asv configuration, {' '.join(problems)}")


def _measure(original: AsvFunction, conf: Any, *arguments: Any, **options: Any) -> Any:
    """A bad suite stops the command before anything is written, one run waits for another, and asv never prompts."""
    with session_of(conf) as session:
        project = session.project
        if options.get("range_spec") == "EXISTING" and WORKING_TREE in get_existing_hashes(conf.results_dir):
            raise SuiteError("EXISTING includes results of the working tree, which is no commit. Give a range.")
        if options.get("range_spec") == "TAGS" and project.tree:  # asv would file results under each tag's name
            tags = git(project.tree, "tag", "--list", "--sort=-creatordate").splitlines()
            options["range_spec"] = list(dict.fromkeys(project.resolve(f"refs/tags/{tag}") for tag in tags))
        session.folder = None if options.get("dry_run") or options.get("skip_save") else conf.results_dir
        session.names_a_commit = bool(options.get("set_commit_hash"))
        machine = _describe_machine(machine_name(options.get("machine")))
        # asv rewrites the file of machines that it reads. Concurrent runs would race on the one in the home folder.
        options |= {"machine": "this one", "_machine_file": str(session.scratch / "machines.json")}
        MachineCollection.save(options["machine"], machine, options["_machine_file"])
        results = Path(conf.results_dir)
        name = machine["machine"]
        suites.refuse_clashing_run(results, project, name)
        with machine_lock(results, name):
            suites.refuse_clashing_run(results, project, name)  # the run that this one waited for may clash too
            code = original(conf, *arguments, **options)
            if session.was_prevented and not project.failures:  # asv would call it a failed benchmark
                return int(Exit.NOT_MEASURED)
            if code or not any(options.get(option) for option in SKIP_OPTIONS):
                return code
            # A case that is skipped because it has failed before is still a failed case.
            in_any_environment = bool(options.get("skip_existing_commits"))
            has_failed = session.announce_skipped_failures(results / name, in_any_environment)
            return ASV_BENCHMARK_FAILED if has_failed else None


def _describe_machine(name: str) -> dict[str, Any]:
    """What the user has told `asv machine` stands. The rest is detected."""
    machine = Machine.get_defaults() | {"machine": name}
    with contextlib.suppress(util.UserError):
        machine |= MachineCollection.load(name)
    return machine


def _discover(original: AsvFunction, conf: Any, repo: Any, envs: Any, commits: Any, **options: Any) -> Benchmarks:
    """The benchmarks come from the session's plan, in any environment, and are narrowed to `--case`."""
    with session_of(conf) as session:
        regex = options.get("regex")
        if isinstance(regex, str) and regex[1:-1] in session.benchmarks:
            options["regex"] = regex.removesuffix("$") + r"\("  # `asv profile NAME` would not match its parameters
        return session.discovered(original(conf, repo, envs, commits, **options), commits, envs)


def _run_benchmarks(
    original: AsvFunction, benchmarks: Benchmarks, env: Any, results: Results | None = None, **options: Any
) -> Results:
    """A case is timed only after it has been verified."""
    if (options.get("launch_method") or benchmarks._conf.launch_method) == "spawn":
        os.environ["SPECTROBENCH_LAUNCH"] = "spawn"
    with session_of(benchmarks._conf) as session:
        if results is not None:
            session.run(original, benchmarks, env, results, **options)
            return results
        # Only `asv profile` gives no results to fill.
        commit = env.commit if isinstance(env, CurrentPython) else env.installed_commit_hash
        results = Results({"machine": machine_name()}, {}, commit, None, env.python, env.name, env.env_vars)
        session.run(original, benchmarks, env, results, **options)
        if missing := [name for name in benchmarks if not results.has_profile(name)]:
            error = util.UserError if session.project.failures else NotMeasured  # asv exits 1 for the first
            raise error(f"{missing[0]} has no profile: only a time_ benchmark of a case that passed is run.")
        return results


def _load_results(_: AsvFunction, path: str, machine_name: str | None = None) -> Results:
    """asv loads some damaged files without a word, and ends in a traceback on others."""
    try:
        return results_file.read(path, machine_name)
    except ValueError as error:
        raise UnreadableResults(f"{path}: {error}. Restore or remove it.") from None


def _write_json(_: AsvFunction, path: str, data: Any, api_version: int | None = None, compact: bool = False) -> None:
    """asv writes in place, which Ctrl-C or a full disk would leave half done."""
    if api_version is not None:
        data = {**data, "version": api_version}
    text = json.dumps(data) if compact else json.dumps(data, indent=4, sort_keys=True)
    # asv saves its lists before anything is verified. On a full disk, that must not keep a failure from being found.
    if not (os.path.isfile(path) and Path(path).read_bytes() == text.encode()):
        write_atomically(Path(path), text)


def _unroll_result(original: AsvFunction, name: str, *arguments: Any) -> Any:
    """`compare` and `continuous` would call a rise in throughput or noise a regression."""
    return () if definitions.is_diagnostic(name) else original(name, *arguments)


def _publish(_: AsvFunction, conf: Any, **options: Any) -> None:
    """Timings are published from the records, with report.html, and the old site stays until the new one is whole."""
    with _our_exit_codes():
        for path, cause in site.publish(conf, **options).items():
            log.warning(f"skipped {path}: {cause}")


# Each line gives the class, or every module that holds the function, then the function's name, and its wrapper.
REPLACEMENTS: tuple[tuple[tuple[Any, ...], str, AsvFunction], ...] = (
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
    """asv calls this when it loads the plugin."""
    for owners, name, wrapper in REPLACEMENTS:
        for owner in owners:
            original = getattr(owner, name)
            replacement = functools.update_wrapper(functools.partial(wrapper, original), original)
            setattr(owner, name, staticmethod(replacement) if isinstance(owner, type) else replacement)
