"""What enrolling 6 words from 5 clips each costs on the emulated board. All of it is modelled.

    python benchmarks/enrollment.py BUNDLE [DATA]

BUNDLE is an encoder's; the board starts with none of its classes. The clips are the first of DATA,
since what is said hardly changes the cycles.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np

from stapes_agent.boards import EmulatedBoard
from stapes_agent.enroll import board_classes
from stapes_agent.measure import check_inference, most_cycles
from stapes_core.chip import NRF52840
from stapes_datasets.layouts.detect import open_listing
from stapes_firmware.bundle import Bundle
from stapes_firmware.bundle.clips import read_windows
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.image import build_image

WAYS, SHOTS = 6, 5
USUAL_DATA = Path(__file__).parents[2] / "shared" / "data" / "arabic-commands"


def examples(data: Path, window_ms: int) -> tuple[list[str], np.ndarray]:
    with open_listing(data) as listing:
        words = sorted({entry.label for entry in listing.entries})[:WAYS]
        takes = [[entry for entry in listing.entries if entry.label == word] for word in words]
        listing.entries[:] = [entry for entries in takes for entry in entries[:SHOTS]]
        entries, windows = zip(*read_windows(listing, window_ms, data), strict=True)
    if len(entries) < WAYS * SHOTS:
        raise SystemExit(f"{data} lacks {SHOTS} clips of each of {WAYS} words.")
    return [entry.label for entry in entries], np.stack(windows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path, nargs="?", default=USUAL_DATA)
    options = parser.parse_args()
    bundle = Bundle.load(options.bundle)
    encoder, spec = bundle.encoder, bundle.manifest.front_end
    names, windows = examples(options.data, bundle.manifest.window_ms)
    clips, embeddings = front_end_samples(spec, windows), bundle.logits(windows)
    model = spec, bundle.graph, bundle.manifest.build
    image, embedding_cycles = build_image(*model, bundle.tflite), 0
    with closing(EmulatedBoard()) as board:
        with board_classes(board, image, board.flash(image), most_cycles(*model)) as classes:
            for number, name in enumerate(names):
                inference = classes.link.classify(clips[number])
                check_inference(inference, image, spec.clip_samples, embeddings[number], number)
                embedding_cycles += inference.cycles
                classes.add(name)
            classes.match()
            last = classes.link.classify(clips[0])
        erases = board.chip.nvmc.flash.erases.total()
    ms = NRF52840.latency_ms
    print(f"{encoder.dims} values an embedding, room for {encoder.enrollment.most_classes} classes")
    print(
        f"Enrolling {WAYS} × {SHOTS} clips: {ms(embedding_cycles + classes.compute_cycles):.1f} ms "
        f"of computing, {ms(classes.compute_cycles):.1f} of them after the embeddings"
    )
    print(f"Waiting for flash: {ms(classes.flash_cycles):.0f} ms more, with {erases} pages erased")
    print(
        f"Recognizing a clip: {ms(last.cycles + classes.match_cycles):.1f} ms, "
        f"{ms(classes.match_cycles):.2f} of them to match {WAYS} classes"
    )
    print(f"Flash: {image.flash_bytes:,} bytes, {len(image.storage):,} of them for classes")
    print(
        f"RAM: {image.ram_bytes:,} bytes, with a stack of {image.stack_bytes:,} "
        f"that peaked at {last.peak_stack_bytes:,}"
    )


if __name__ == "__main__":
    main()
