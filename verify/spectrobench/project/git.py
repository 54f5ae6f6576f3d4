"""Reading the user's repository, and copying it. Its tree and index are never written, and no remote is ever used."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from spectrobench.errors import NotMeasured, one_line
from spectrobench.system import console

SUBMODULE_MODE = "160000"  # of its entry in the index
# A git hook exports these for the user's repository. Here they would aim a checkout at that repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git in a folder and return its output, or raise `NotMeasured`."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, input=os.fsencode(stdin), capture_output=True
        )
    except FileNotFoundError:
        raise NotMeasured("git is not installed") from None
    if done.returncode:
        raise NotMeasured(f"git {arguments[0]} failed: {one_line(os.fsdecode(done.stderr))}")
    return os.fsdecode(done.stdout).rstrip("\n")


def git_entries(folder: Path, command: str, *arguments: str) -> list[str]:
    """Return the entries that a git command lists. With `-z`, it neither quotes nor splits any file name."""
    return git(folder, command, "-z", *arguments).split("\0")[:-1]


def locate(folder: Path) -> tuple[Path | None, str | None]:
    """Return the top of the repository around a folder, and its HEAD. Each is None if it does not exist."""
    tree = head = None
    with contextlib.suppress(NotMeasured):
        tree = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        head = git(tree, "rev-parse", "--verify", "HEAD")
    return tree, head


def tracked_files(tree: Path) -> dict[str, str]:
    """Return the hash of each file in the index by its name, including the files of submodules."""
    return {name: blob for _, blob, name in _index(tree, "--recurse-submodules")}


def _submodules(tree: Path) -> dict[str, str]:
    """Return the commit of each submodule by its path."""
    return {path: commit for mode, commit, path in _index(tree) if mode == SUBMODULE_MODE}


def _index(tree: Path, *options: str) -> list[tuple[str, str, str]]:
    """Return the mode, hash and name of each entry in the index."""
    entries = []
    for entry in git_entries(tree, "ls-files", "--stage", *options):
        fields, name = entry.split("\t", 1)
        mode, object_hash, _stage = fields.split()
        entries.append((mode, object_hash, name))
    return entries


def check_out(tree: Path, commit: str, copy: Path) -> None:
    """Put a commit of the repository at `tree`, with its submodules, into the folder `copy`."""
    _check_out(tree, _git_folder(tree), commit, copy)


def _check_out(tree: Path, git_folder: Path, commit: str, copy: Path) -> None:
    _init_with_objects_of(git_folder, copy)
    git(copy, "checkout", "--quiet", "--detach", commit)
    for path, pinned in _submodules(copy).items():
        local = _git_folder_of_submodule(tree, git_folder, copy, path)
        if not local:
            console.warn(f"the submodule {path} is left empty. If it is needed, run `git submodule update --init`.")
            continue
        try:
            _check_out(tree / path, local, pinned, copy / path)
        except NotMeasured as error:
            raise NotMeasured(f"the submodule {path} lacks commit {pinned[:12]}. Fetch it there. {error}") from None


def copy_working_tree(tree: Path, copy: Path) -> None:
    """Copy all the files that git does not ignore, as they are on disk."""
    _init_with_objects_of(_git_folder(tree), copy)
    _, head = locate(tree)
    if head:
        git(copy, "reset", "--quiet", head)
    for name in git_entries(tree, "ls-files", "--cached", "--others", "--exclude-standard"):
        source = tree / name
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or source.is_file():
            shutil.copy2(source, copy / name, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_tree(source, copy / name)


def _init_with_objects_of(git_folder: Path, copy: Path) -> None:
    """Make a repository that reads the objects of another. Unlike a worktree, it is not registered in the user's."""
    copy.mkdir(parents=True, exist_ok=True)
    git(copy, "init", "--quiet", "--template=")
    (copy / ".git/objects/info/alternates").write_text(str(git_folder / "objects"))
    if (git_folder / "shallow").exists():
        shutil.copy(git_folder / "shallow", copy / ".git")


def _git_folder(tree: Path) -> Path:
    return tree / git(tree, "rev-parse", "--git-common-dir")


def _git_folder_of_submodule(tree: Path, git_folder: Path, copy: Path, path: str) -> Path | None:
    """Find a submodule's objects. If it was moved or removed after this commit, git still keeps them under its name."""
    with contextlib.suppress(NotMeasured):
        for entry in git_entries(copy, "config", "--file", ".gitmodules", "--get-regexp", r"\.path$"):
            key, _, value = entry.partition("\n")
            kept = git_folder / "modules" / key.removeprefix("submodule.").removesuffix(".path")
            if value == path and kept.is_dir():
                return kept
    return _git_folder(tree / path) if (tree / path / ".git").exists() else None
