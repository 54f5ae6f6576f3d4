"""What asv gets to publish: sound files, and in them the timings that have a verdict."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.commands.publish import Publish
from asv.results import Results

from spectrobench.report.privacy import PathHider
from spectrobench.store import archive, records
from spectrobench.store.json_report import Summary
from spectrobench.timing import grid, listing, machines, stored
from spectrobench.timing.history import History


class ProvenResults:
    """Stands in for the class `Publish`. It links the sound files into the empty results folder of `staged`."""

    run = Publish.run.__func__  # taken before the plugin replaces it

    def __init__(self, folder: Path, staged: Any, summaries: dict[Path, Summary], skipped: dict[str, str]) -> None:
        by_date = sorted(summaries.values(), key=lambda summary: summary.created)
        self._commits = list(dict.fromkeys(each.commit for each in by_date if each.commit and not each.uncommitted))
        self._addresses: dict[str, grid.Address] = {}  # by case id, since most come again at every commit
        self._results: list[Results] = []
        hider = PathHider()
        benchmarks = Benchmarks(staged, hider.within(listing.of_all_suites(folder, skipped)).values())
        benchmarks.save()
        described = archive.read_all(folder.glob(f"*/{machines.FILE}"), machines.read, skipped)
        for machine_file, machine in described.items():
            paths = set(machine_file.parent.glob("*.json")) - {machine_file}
            sound = archive.read_all(paths, partial(stored.read, machine_name=machine["machine"]), skipped)
            for path, results in sound.items():
                proven = self._proven(summaries.get(path.with_suffix(records.RUN)))
                if count := stored.withhold(results, results.get_result_keys(benchmarks), proven):
                    skipped[str(path)] = f"the timings of {count} case(s) have no verdict that lets them count"
                stored.hide_paths(results, hider)
            machines.join_series(sound.values())
            self._results += sound.values()
            (links := Path(staged.results_dir, machine_file.parent.name)).mkdir()
            (links / machines.FILE).write_text(json.dumps(hider.within(machine)))
            for path in sound:
                (links / path.name).symlink_to(path.resolve())

    def iter_results(self, conf: Any, repo: History, range_spec: str | None = None) -> list[Results]:
        """asv calls this before it asks the repository for the order of the commits."""
        repo.recorded = self._commits
        if range_spec is None:
            return self._results
        commits = repo.get_hashes_from_range(range_spec)
        return [results for results in self._results if results.commit_hash in commits]

    def _proven(self, summary: Summary | None) -> set[tuple[grid.Address, str]]:
        cases, addresses = summary.cases if summary else [], self._addresses
        addresses.update({case.id: grid.address(case) for case in cases if case.id not in addresses})
        passed = {(addresses[case.id], case.version_hash) for case in cases if case.status in ("pass", "known")}
        return passed - {(addresses[case.id], case.version_hash) for case in cases if case.status in ("fail", "error")}
