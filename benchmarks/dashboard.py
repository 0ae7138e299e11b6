"""How long the page of a large search takes until its table, charts, genes and tree are drawn.

python benchmarks/dashboard.py [CANDIDATES ...]

Each visit is from a new browser profile, so nothing is cached. The candidates are bred genomes with
made-up figures, stored in SQLite. It needs `chromium` on the PATH.
"""

import shutil
import sys
import tempfile
from random import Random
from statistics import median

from playwright.sync_api import sync_playwright

from stapes_core.chip import NRF52840
from stapes_core.config import SearchConfig
from stapes_core.dataset import Dataset, Part
from stapes_core.figures import Measurement, Origin
from stapes_core.genome import Genome
from stapes_core.jobs import CurvePoint, Probe, Trained
from stapes_core.layers import unfold
from stapes_core.ranking import Fitness
from stapes_core.settings import Settings
from stapes_core.space import SearchSpace
from stapes_services.controller import Controller
from stapes_services.search.records import Records
from stapes_services.search.summary import close_step
from stapes_services.server import serving
from stapes_services.store.tables import CandidateRow, SearchRow

POPULATION, LABELS, VISITS = 100, 40, 5
BROWSER_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

# Milliseconds from the start of the navigation to the first frame after the page is complete.
WAIT_UNTIL_DRAWN = """async () => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  while (!document.querySelector("main[aria-busy=false]")) await frame();
  await frame();
  return performance.now();
}"""


def store_search(controller: Controller, count: int) -> str:
    digest = controller.blobs.add(b"unused")
    part = Part(audio=digest, index=digest, clips=1000, groups=8)
    dataset = Dataset(
        name="benchmark",
        labels=[f"word {number}" for number in range(LABELS)],
        window_ms=1000,
        recorded_rate_hz=16_000,
        grouped_by="speaker",
        **dict.fromkeys(("train", "validation", "test"), part),
    )
    controller.add_dataset(dataset)
    config = SearchConfig(population=POPULATION, generations=-(-count // POPULATION))
    search = SearchRow(
        id=f"size{count}",
        dataset_id=dataset.digest(),
        config=config.model_dump(mode="json"),
        state="cancelled",
        generation=config.generations,
        fitness=vars(Fitness(0.6, 0.2, 0.2, 6400, 0.016)),
    )
    with controller.database.writing() as session:
        session.add(search)
        session.flush()
        session.add_all(breed(search.id, count, digest))
        session.flush()
        close_step(Records(session, search.id))  # as a search does after each generation
    return search.id


def breed(search_id: str, count: int, digest: str) -> list[CandidateRow]:
    space, rng, rows = SearchSpace(1000, 16_000, LABELS), Random(2027), []
    genomes: list[Genome] = []
    for place in range(count):
        generation = place // POPULATION
        elders = range((generation - 1) * POPULATION, generation * POPULATION)
        parents = rng.sample(elders, rng.choice((1, 1, 2))) if generation else []
        genomes.append(space.mutate(genomes[parents[0]], rng) if parents else space.sample(rng))
        layers = unfold(genomes[-1], LABELS)
        cycles = 100_000 + 2 * sum(layer.macs for layer in layers)
        accuracy = (1 - 50_000 / cycles) * rng.uniform(0.85, 1)
        figures = Measurement(
            cycles=cycles,
            flash_bytes=6400 + sum(layer.weight_count for layer in layers),
            ram_bytes=3400 + max(layer.activation_count for layer in layers),
            latency_ms=NRF52840.latency_ms(cycles),
            energy_mj=NRF52840.modelled_energy_mj(cycles),
            origin=Origin(latency="modelled", energy="modelled"),
        )
        trained = Trained(
            model=digest,
            val_accuracy=accuracy,
            float_val_accuracy=accuracy,
            probe=Probe(clips=digest, logits=[[-100] * LABELS] * 2),
            curve=[CurvePoint(step=step, loss=rng.random()) for step in range(1, 21)],
        )
        rows.append(
            CandidateRow(
                search_id=search_id,
                id=place + 1,
                generation=generation + 1,
                state="measured",
                fingerprint=genomes[-1].digest(),
                parents=[parent + 1 for parent in parents],
                genome=genomes[-1].model_dump(mode="json"),
                build=figures.build.model_dump(mode="json"),
                training=trained.model_dump(mode="json"),
                measurement=figures.model_dump(mode="json"),
                val_accuracy=accuracy,
                **figures.model_dump(include={"flash_bytes", "energy_mj", "latency_ms"}),
            )
        )
    return rows


def main(counts: list[int]) -> None:
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        settings = Settings.load(home)
        controller = Controller(settings)
        searches = {count: store_search(controller, count) for count in counts}
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        with serving(controller, settings) as url:
            for count, search_id in searches.items():
                times_s = []
                for _ in range(VISITS):
                    page = browser.new_page(viewport={"width": 1320, "height": 900})
                    page.goto(f"{url}/#/searches/{search_id}", wait_until="commit")
                    times_s.append(page.evaluate(WAIT_UNTIL_DRAWN) / 1000)
                    assert page.locator(".pager").inner_text().startswith(f"1–12 of {count:,}")
                    assert page.locator(".canvas .bk-Figure").count() == 3
                    page.close()
                print(
                    f"{count:>7,} candidates: median {median(times_s):.2f} s, "
                    f"from {min(times_s):.2f} to {max(times_s):.2f} s in {VISITS} visits"
                )
        controller.stop()


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1500, 15_000])
