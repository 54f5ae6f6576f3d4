"""Refusing combinations of values that are each valid but cannot work together, and cases too large to run.

Each check raises `BadValue`, with a location relative to the benchmark.
"""

from spectrobench.stages import BelowPeak
from spectrobench.suite import command
from spectrobench.suite.case import Case
from spectrobench.suite.kinds import KINDS, SOURCE_KEYS
from spectrobench.suite.schema import BenchmarkSection, ImplementationSection, InputSection
from spectrobench.suite.values import BadValue, Location, resolved
from spectrobench.transforms.named import BUILTIN, BUILTIN_STREAM, NAMED, Definition
from spectrobench.transforms.training import front_end_of
from spectrobench.transforms.transform import Transform


def check_benchmark(section: BenchmarkSection, given: InputSection, definition: Definition) -> None:
    with_log = [name for name, other in NAMED.items() if other.log]
    if section.log and not definition.log:
        raise BadValue(("log",), f"only {' and '.join(with_log)} take this key. Remove it, or use {with_log[0]}.")
    if section.log and section.log.offset == 0 and not section.log.floor:
        raise BadValue(("log",), "the log of silence would be infinite. Give a positive offset or floor.")
    if section.layers and not definition.network:
        with_network = [name for name, other in NAMED.items() if other.network]
        raise BadValue(("layers",), f"only {' or '.join(with_network)} has a network. Remove it.")
    if section.layers and section.layers[0] != section.layers[-1]:
        raise BadValue(("layers",), "the network maps audio to audio. Make the first and last widths equal.")
    if given.lengths == "ragged" and definition.network:
        raise BadValue(("input", "lengths"), f"{definition.name} has no ragged form. Remove it.")
    runs_torchaudio = not section.implementations and definition.params and definition.default.name != BUILTIN.name
    if given.lengths == "ragged" and runs_torchaudio:
        remedy = f"Name an implementation that does, such as {BUILTIN.factory}."
        raise BadValue(("input", "lengths"), f"{definition.default.name} takes no lengths. {remedy}")
    has_stream = any(each.stream for each in (section.implementations or {}).values())
    if section.input and section.input.chunk and not has_stream:
        raise BadValue(("input", "chunk"), "no implementation is a stream. Add `stream: true` to one, or remove it.")
    for key in ("channel", "offset"):
        if getattr(given, key) and given.file is None:
            raise BadValue(("input", key), "it applies to a recording. Add `file`, or remove it.")
    for name, implementation in (section.implementations or {}).items():
        _check_keys(implementation, ("implementations", name))
        if implementation.takes_log and not definition.log:
            remedy = f"Remove it: only {' and '.join(with_log)} leave the log to spectrobench."
            raise BadValue(("implementations", name, "takes_log"), f"{definition.name} adds no log. {remedy}")


def _check_keys(implementation: ImplementationSection, entry: Location) -> None:
    """An implementation names one thing to run, and has only the keys that apply to that."""
    if len(implementation.sources) != 1:
        raise BadValue(entry, f"give exactly one of: {', '.join(SOURCE_KEYS)}.")
    (source_key,) = implementation.sources
    if source_key in KINDS:
        for key, reason in KINDS[source_key].refused_keys.items():
            if key in implementation.given:
                raise BadValue((*entry, key), f"{reason}. Remove it.")
    if implementation.stream and implementation.function:
        raise BadValue((*entry, "function"), "a stream keeps state, so name the `factory` that makes a new one.")
    if "other_chunks" in implementation.unsupported and not implementation.stream:
        raise BadValue((*entry, "unsupported"), "only a stream has chunks. Add `stream: true`, or remove other_chunks.")
    if implementation.one_clip == "flat" and implementation.channel_axis:
        raise BadValue((*entry, "channel_axis"), "`one_clip: flat` passes (samples,), with no other axis. Remove one.")
    if implementation.onnx and implementation.channel_axis == "last":
        raise BadValue((*entry, "channel_axis"), "a model says itself where its channel lies. Remove it.")


def check_rates(case: Case, stated: int | None, recorded: int | None) -> None:
    """Hold the transform's sample rate against `input.sample_rate`, and against that of the recording."""
    params = case.definition.params
    key = params.renames.get("sample_rate", "sample_rate") if params else "sample_rate"
    can_change = not params or hasattr(params, key) or not case.transform.sample_rate
    (key,) = case.definition.naming.path(key)
    if stated not in (None, case.sample_rate):
        remedy = f"Remove it, or set {key}: {stated} under params." if can_change else "Remove it."
        raise BadValue(("input", "sample_rate"), f"the transform's sample rate is {case.sample_rate} Hz. {remedy}")
    if recorded not in (None, case.sample_rate):
        remedy = f"Set {key}: {recorded}, or resample the file." if can_change else "Resample the file."
        problem = f"the recording's sample rate is {recorded} Hz, but the transform's is {case.sample_rate}"
        raise BadValue(("input", "file"), f"{problem}. {remedy}")


def check_case(case: Case, length_key: str) -> None:
    _check_implementation(case)
    if case.ragged:
        _check_ragged(case.transform)
    if case.transform.input.is_framed and _takes_the_clips_length(case.transform):
        raise BadValue(("transform",), "`length: clip` needs a chain that starts from a clip. Give a number.")
    for chain in case.transform.chains:
        if purpose := chain.too_short_for(case.samples):
            if chain.too_short_for(chain.shortest()):
                raise BadValue(("transform",), f"a pad's `to` leaves too little for {purpose}. Raise it.")
            size = f" at n_fft {chain.n_fft}" if chain.n_fft else ""
            problem = f"{case.samples} samples are too short for {purpose}{size}"
            raise BadValue(("input", length_key), f"{problem}. Give at least {case.transform.shortest()}.")
    needed = memory_estimate(case)
    if needed > case.memory_limit:
        problem = f"needs about {needed / 1e9:,.1f} GB of memory; the limit is {case.memory_limit / 1e9:,.1f} GB"
        raise BadValue(("input",), f"{case.id} {problem}. Lower batch or samples, or raise hop_length.")


def _check_implementation(case: Case) -> None:
    transform = case.transform
    implementation = case.implementation
    convention = implementation.convention
    entry = ("implementations", implementation.sweep or implementation.name)
    for key in ("keywords", "call_keywords"):
        if getattr(convention, key):  # resolving them raises if a `$name` is unknown
            variables = case.definition.variables(case.keywords)
            resolved(getattr(convention, key), case.sample_rate, variables, (*entry, key))
    resolved(implementation.settings, case.sample_rate, location=(*entry, "sweep"))
    for key in implementation.settings:
        if key in case.arguments_without_settings or key in case.definition.values(case.keywords):
            problem = f"{key} is already a parameter or a keyword, and a sweep holds only the factory's own settings"
            raise BadValue((*entry, "sweep", key), f"{problem}. Give it once: `params` takes lists too.")
    if case.definition.network and "training" in implementation.lacks:
        raise BadValue(entry, f"{implementation.lacks['training']}. Verify the front end alone.")
    if convention.stream:
        _check_stream(case, (*entry, "stream"))
    if convention.key == "command":
        command.check(case)
    if implementation.peak_over and not any(isinstance(stage, BelowPeak) for stage in transform.every_stage):
        raise BadValue((*entry, "peak_over"), "the transform has no below_peak stage. Remove it.")
    if convention.one_clip and case.has_coupled_clips:
        raise BadValue((*entry, "one_clip"), "one clip at a time cannot share a peak over the batch. Remove one.")
    if convention.one_clip and transform.has_target:
        raise BadValue((*entry, "one_clip"), "a loss is taken over the whole batch. Remove it.")
    if convention.layout == "frames_bands" and not transform.reference and not front_end_of(transform).output.is_framed:
        problem = f"the transform gives a {front_end_of(transform).output.kind}, which has no frames"
        raise BadValue((*entry, "layout"), f"{problem}. Remove it.")


def _check_stream(case: Case, location: Location) -> None:
    if case.transform.has_target:
        raise BadValue(location, "a loss is taken over whole clips, so it has no stream. Remove it.")
    if case.transform.input.is_framed:
        raise BadValue(location, "a stream takes audio, and this transform takes a spectrum. Remove it.")
    if case.ragged:
        raise BadValue(location, "all rows of a stream get chunks of one size. Remove `lengths` from the input.")
    if case.implementation.source == BUILTIN_STREAM and (reason := case.transform.why_no_stream):
        raise BadValue(location, f"{reason}, so the built-in has no stream of this chain. Remove it.")


def _check_ragged(transform: Transform) -> None:
    if transform.has_target:
        kind = "a loss"
    elif transform.reference:
        kind = "a reference"
    elif transform.input.is_framed or _takes_the_clips_length(transform):
        kind = "an inverse"
    else:
        return
    raise BadValue(("input", "lengths"), f"{kind} has no ragged form. Remove it.")


def _takes_the_clips_length(transform: Transform) -> bool:
    return any(stage.restores_length for stage in transform.every_stage)


def memory_estimate(case: Case) -> int:
    """Estimate the bytes that verification holds at its peak, which is in the second-order check.

    Measured with torchaudio: about 10 framed copies in the case's dtype, and 3 float64 copies each of
    input and output.
    """
    footprint = case.transform.footprint(case.samples)
    size = 8 if case.dtype == "float64" else 4
    return case.batch * (10 * size * footprint.inner + 24 * footprint.ends) + 64 * footprint.constants
