"""Recordings and predictions, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from stapes.cli.text import facts, percent, plain, some, table

if TYPE_CHECKING:
    from stapes_datasets.analysis.results import Analysis
    from stapes_datasets.inspection import Inspection, Skipped
    from stapes_datasets.segmenting.cut import Segmentation
    from stapes_datasets.synthesis.make import Synthesis
    from stapes_firmware.bundle import Enrolled, Evaluation, Match, Prediction

BRIEF_ITEMS = 8
FULL_NAMES = 120


def inspection(found: Inspection, in_full: bool, with_split: bool = True) -> RenderableType:
    most_names, most_files = (FULL_NAMES, None) if in_full else (BRIEF_ITEMS, BRIEF_ITEMS)
    rates = ", ".join(f"{rate / 1000:g}" for rate in found.recorded_rates_hz)
    kind = "Recordings" if found.speakers_are == "recordings" else "Speakers"
    rows = [
        (
            "Data",
            f"{found.name}: {found.clips:,} clips, {found.duration_s / 60:.1f} min, {rates} kHz",
        ),
        ("Layout", found.layout),
        ("Labels", _counted(found.labels, most_names)),
        (kind, _counted(found.speakers, most_names) if found.speakers else "unknown"),
        ("", found.speakers_reason),
        ("Window", f"{found.window_ms} ms. {found.window_reason}"),
    ]
    if found.cropped_clips:
        rows.append(("", f"The sound of {found.cropped_clips:,} clip(s) is longer, and is cut."))
    if found.noise_s:
        rows.append(("Noise", f"{found.noise_s:.0f} s of background, which is not a label"))
    if len(found.languages) > 1 and found.languages != found.labels:
        rows.append(("Languages", _counted(found.languages, most_names)))
    if found.folds and in_full:
        rows += [(f"Fold {fold.number}", some(fold.test, most_names)) for fold in found.folds]
    if with_split and (split := found.split):
        rows.append(("Split", split.reason))
        for name in ("train", "validation", "test"):
            if part := getattr(split, name):
                who = f": {some(part.speakers, most_names)}" if part.speakers else ""
                rows.append((f"  {name}", f"{part.clips:,} clips{who}"))
    if in_full:
        rows += [("Identical", ", ".join(copies.paths)) for copies in found.duplicates]
        rows += [
            ("Leak", f"{leak.speaker} is in {' and '.join(leak.parts)}") for leak in found.leaks
        ]
    rows += _files("Skipped", found.skipped, most_files)
    rows += _files("Left out", found.left_out, most_files)
    rows += [("Note", caveat) for caveat in found.caveats]
    rows += [("Problem", problem) for problem in found.problems]
    return facts(rows)


def synthesis(made: Synthesis) -> RenderableType:
    state = f"{made.made:,} made now"
    if made.missing:
        state = f"{made.missing:,} to make, from {made.characters:,} characters"
    rows = [
        ("Folder", made.folder),
        ("Clips", f"{made.clips:,} by {made.engine}; {state}"),
        ("Labels", _counted(made.labels, BRIEF_ITEMS)),
        ("Speakers", _counted(made.speakers, BRIEF_ITEMS)),
        ("Languages", _counted(made.languages, BRIEF_ITEMS)),
    ]
    if made.folds:
        rows.append(("Folds", str(made.folds)))
    return facts([*rows, *(("Note", note) for note in made.notes)])


def segmentation(cut: Segmentation) -> RenderableType:
    rows = table("Label", "File", "Start, s", "End, s", left=2)
    for item in cut.segments:
        rows.add_row(
            plain(item.label), plain(item.path), f"{item.start_s:.2f}", f"{item.end_s:.2f}"
        )
    total = ("Clips", f"{len(cut.segments):,} in {cut.folder}, cut by {cut.method}")
    return Group(rows, "", facts([total, *(("Note", note) for note in cut.notes)]))


def analysis(found: Analysis) -> RenderableType:
    rows = [("Data", f"{found.name}: {found.clips:,} clips, {len(found.labels)} labels")]
    for kind, findings in found.by_kind().items():
        rows += [(kind.capitalize(), str(finding)) for finding in findings[:BRIEF_ITEMS]]
        if len(findings) > BRIEF_ITEMS:
            rows.append((kind.capitalize(), f"and {len(findings) - BRIEF_ITEMS:,} more"))
    if not found.findings:
        rows.append(("To fix", "Nothing was found."))
    return facts([*rows, *(("Note", note) for note in found.notes), ("Report", found.report)])


def predictions(results: Sequence[Prediction | Match]) -> RenderableType:
    from stapes_firmware.bundle import Match

    labelled = table("File", "Label", "Confidence", left=2)
    matched = table("File", "Label", "Nearest", "Cosine", left=3)
    for result in results:
        if isinstance(result, Match):
            label = plain(result.label) if result.label else Text("(none of them)", "italic")
            matched.add_row(
                plain(result.path), label, plain(result.nearest), f"{result.similarity:.3f}"
            )
        else:
            labelled.add_row(plain(result.path), plain(result.label), percent(result.confidence))
    return matched if matched.rows else labelled


def enrolled(result: Enrolled) -> RenderableType:
    rows = table("Class", "Examples", "New", "Threshold")
    for name, examples in result.classes.items():
        new, threshold = result.added.get(name, ""), result.thresholds[name]
        rows.add_row(plain(name), str(examples), str(new), f"{threshold:.3f}")
    lines = [("Removed", some(result.removed, FULL_NAMES))] if result.removed else []
    lines += _files("Skipped", result.skipped, BRIEF_ITEMS)
    lines += [("Note", caveat) for caveat in result.caveats]
    whose = "Calibrated for these sizes" if result.calibrated else "Your own"
    lines.append(("Threshold", f"{whose}. A best cosine under it is none of them"))
    if cost := result.cost:
        spent = f"{cost.compute_ms:.1f} ms of computing and {cost.flash_ms:.0f} ms of flash"
        lines.append(("Board", f"{result.ran_on}: {spent}, {cost.origin}"))
    held = f"{len(result.classes)} of at most {result.most_classes} classes"
    return Group(rows, "", facts([*lines, ("Bundle", f"{result.folder}, with {held}")]))


def evaluation(result: Evaluation) -> RenderableType:
    from stapes_firmware.bundle import EnrolledEvaluation

    parts: list[RenderableType] = []
    for heading, scores in (("Label", result.per_label), ("Speaker", result.per_speaker)):
        if 0 < len(scores) <= FULL_NAMES:
            rows = table(heading, "Clips", "Accuracy")
            for name, score in scores.items():
                rows.add_row(plain(name), str(score.clips), percent(score.accuracy))
            parts += [rows, ""]
    totals = [("Accuracy", f"{percent(result.accuracy)} of {result.clips:,} clips")]
    if isinstance(result, EnrolledEvaluation):
        ends = (f"{end(result.thresholds.values()):.3f}" for end in (min, max))
        at = " to ".join(dict.fromkeys(ends))
        rejected = f"{sum(result.rejected.values()):,} of those, at {at}"
        totals.append(("Rejected", rejected))
        if not result.clips:
            totals = [("Accuracy", "unknown: no clip is of an enrolled class")]
        if result.unknown_clips:
            accepted = f"{percent(result.unknown_accepted)} of {result.unknown_clips:,} clips"
            totals.append(("Other words", f"{accepted} were taken for a class"))
        if result.example_clips:
            flattering = "of the clips are the enrolled examples, which flatters the accuracy"
            totals.append(("Note", f"{result.example_clips:,} {flattering}"))
    return Group(*parts, facts([*_files("Skipped", result.skipped, BRIEF_ITEMS), *totals]))


def _counted(counts: Mapping[str, int], most: int) -> str:
    return f"{len(counts)}: " + some((f"{name} ({count})" for name, count in counts.items()), most)


def _files(heading: str, files: Sequence[Skipped], most: int | None) -> Iterator[tuple[str, str]]:
    for file in files[:most]:
        yield heading, f"{file.path}: {file.reason}"
    if most and len(files) > most:
        yield heading, f"and {len(files) - most:,} more"
