"""Stand-ins for workers and boards, whose answers depend on the job alone, as real ones do."""

from random import Random

from sqlalchemy import select

from stapes_core.baselines import published_genome
from stapes_core.chip import NRF52840
from stapes_core.dataset import ClipIndex, Dataset, Part
from stapes_core.farm import Bench, Claim, Completion
from stapes_core.figures import Measurement, Origin
from stapes_core.genome import Genome
from stapes_core.jobs import Measured, Probe, Quantized, Scored, Tally, Tested, Trained
from stapes_core.views import NewSearch
from stapes_services.search.proposals import estimate
from stapes_services.search.views import candidate_view
from stapes_services.store.tables import CandidateRow

LABELS = ["yes", "no", "up"]


def add_dataset(controller, tested=("di", "ed")):
    def part(*speakers):
        index = ClipIndex(
            paths=10 * speakers, labels=[0] * 10 * len(speakers), groups=10 * speakers
        )
        audio, listing = (
            controller.blobs.add(x.encode()) for x in (str(speakers), index.model_dump_json())
        )
        return Part(audio=audio, index=listing, clips=10 * len(speakers), groups=len(speakers))

    dataset = Dataset(
        name="pretend",
        labels=LABELS,
        window_ms=1000,
        recorded_rate_hz=16_000,
        grouped_by="speaker",
        train=part("ann", "bo"),
        validation=part("cy"),
        test=part(*tested) if tested else None,
    )
    controller.add_dataset(dataset)
    return dataset.digest()


def start(controller, with_test=True, **options):
    dataset = add_dataset(controller) if with_test else add_dataset(controller, tested=())
    options = {"population": 6, "generations": 3} | options
    search_id = controller.start_search(NewSearch(dataset=dataset, **options)).id
    controller.tick()
    return search_id


def claim(controller, role="worker", **options):
    options = {"name": f"pretend {role}", "benches": {"compiled": Bench(board="pretend")}} | options
    return controller.claim(Claim(role=role, **options))


def answer(controller, job):
    rng = Random(job.model_dump_json())
    match job.kind:
        case "train":
            model = controller.blobs.add(job.genome.model_dump_json().encode())
            accuracy = rng.randrange(50, 100) / 100
            probe = Probe(clips=model, logits=[])
            return Trained(
                model=model, val_accuracy=accuracy, float_val_accuracy=accuracy, probe=probe
            )
        case "measure":
            genome = Genome.model_validate_json(controller.blobs.path(job.model).read_bytes())
            cost = estimate(genome, len(LABELS), job.build)
            return Measured(
                measurement=Measurement(
                    **dict(cost),
                    latency_ms=NRF52840.latency_ms(cost.cycles),
                    energy_mj=NRF52840.modelled_energy_mj(cost.cycles),
                    origin=Origin(latency="modelled", energy="modelled"),
                    build=job.build,
                )
            )
    speakers = [job.held_out] if job.kind == "fold" else ["di", "ed"]
    tallies = [Tally(group=name, label=0, correct=rng.randrange(10), clips=10) for name in speakers]
    if job.kind != "baseline":
        return Scored(tallies=tallies)
    if not (genome := published_genome(job.model)):
        return Tested(parameters=2_000_000, tallies=tallies)
    model = controller.blobs.add(genome.model_dump_json().encode())
    probe = Probe(clips=model, logits=[])
    int8 = Quantized(front_end=genome.front_end, model=model, probe=probe, tallies=tallies)
    return Tested(parameters=5_000, tallies=tallies, int8=int8)


def complete(controller, lease, outcome=None):
    outcome = outcome or answer(controller, lease.job)
    controller.complete(lease.job_id, Completion(token=lease.token, outcome=outcome))


def work(controller, at_once=1, seed=0, most_jobs=None, answer=answer):
    """Holds up to `at_once` jobs of each role and ends them in random order. Returns the jobs."""
    rng, held, finished = Random(seed), [], []
    while len(finished) != most_jobs:
        controller.tick()
        for role in ("worker", "device"):
            while sum(lease.job.role == role for lease in held) < at_once:
                if not (lease := claim(controller, role, local=True)):
                    break
                held.append(lease)
        if not held:
            break
        lease = held.pop(rng.randrange(len(held)))
        complete(controller, lease, answer(controller, lease.job))
        finished.append(lease.job)
    return finished


def candidates(controller, search_id):
    with controller.read(search_id) as search:
        rows = search.session.scalars(
            select(CandidateRow).where(search.mine).order_by(CandidateRow.id)
        )
        return [candidate_view(row, search.fitness) for row in rows]
