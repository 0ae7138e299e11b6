from random import Random

import pytest

from services import pretend
from stapes_core.build import Build
from stapes_core.config import SearchConfig
from stapes_core.errors import ConflictError, FailureKind, StapesError
from stapes_core.jobs import Failure, Measured, Tally
from stapes_core.space import SearchSpace
from stapes_services.search.accuracy import interval
from stapes_services.search.proposals import estimate, plan_build


def test_a_search_is_the_same_in_any_order_and_across_restarts(open_controller):
    steady = open_controller("steady")
    search_id = pretend.start(steady)
    jobs = pretend.work(steady)
    expected, picks = pretend.candidates(steady, search_id), steady.view(search_id).picks
    assert set(picks) == {"recommended", "fittest", "accurate", "fastest"}

    shaky = open_controller("shaky")
    search_id, done = pretend.start(shaky), 0
    for life in range(100):
        done += len(pretend.work(shaky, at_once=5, seed=life, most_jobs=7))
        if shaky.view(search_id).ended:
            break
        shaky.stop()
        shaky = open_controller("shaky", adopt_all=True)
    assert pretend.candidates(shaky, search_id) == expected
    assert shaky.view(search_id).picks == picks
    assert done == len(jobs), "finished work was done again"

    other_id = pretend.start(steady, seed=1)
    assert pretend.candidates(steady, other_id)[1].genome != expected[1].genome


def test_only_the_picks_meet_the_test_set_and_only_at_the_end(controller):
    search_id = pretend.start(controller)
    jobs = pretend.work(controller, at_once=3)
    view = controller.view(search_id)
    with controller.read(search_id) as search:
        test_blobs = set(search.dataset.test.blobs())
    picked = {pick.id for pick in view.picks.values()}
    readers = [job for job in jobs if test_blobs & set(job.blobs())]
    assert readers == jobs[-len(picked) :]
    everyone = pretend.candidates(controller, search_id)
    assert {c.id for c in everyone if c.test_accuracy is not None} == picked
    assert picked <= {c.id for c in everyone if c.finalist}
    steps = [job.recipe.steps for job in jobs if job.kind == "train"]
    assert min(steps[-4:]) > 5 * max(steps[:-4])


def test_with_few_speakers_each_is_held_out_in_turn(controller):
    search_id = pretend.start(controller, with_test=False)
    pretend.work(controller)
    test = controller.view(search_id).picks["recommended"].test
    assert test.method == "each_speaker_held_out"
    assert list(test.speakers) == ["ann", "bo", "cy"]
    assert test.accuracy == pytest.approx(sum(test.speakers.values()) / 3)


def test_duplicates_and_candidates_over_the_limits_are_not_trained(controller):
    limits = {"max_flash_kb": 10, "max_latency_ms": 3, "max_ram_kb": 6}
    search_id = pretend.start(controller, population=12, generations=4, **limits)
    trained = [job.genome for job in pretend.work(controller) if job.kind == "train"]
    counts = controller.view(search_id).counts
    assert counts.duplicate > 0
    assert counts.rejected > 0
    assert counts.proposed == counts.duplicate + counts.rejected + counts.measured
    assert len(set(trained)) == counts.trained == len(trained) - counts.finalists
    assert counts.trained > 36, "tight limits must not empty the generations"
    for candidate in pretend.candidates(controller, search_id):
        if candidate.state == "measured":
            assert candidate.flash_bytes <= 10_000
            assert candidate.latency_ms <= 3
            assert candidate.ram_bytes <= 6000
        elif candidate.state == "rejected":
            assert candidate.failure.type == FailureKind.TOO_LARGE


def test_limits_that_nothing_meets_are_refused_at_once(controller):
    with pytest.raises(StapesError, match=r"smallest network.*flash of .* limit of 1 kB"):
        pretend.start(controller, max_flash_kb=1)


def test_rmin_and_emin_are_the_smallest_networks_unless_given(controller):
    measured, given = pretend.start(controller), pretend.start(controller, r_min_bytes=170_000)
    pretend.work(controller)
    smallest, *others = (c for c in pretend.candidates(controller, measured) if c.fitness)
    assert controller.view(measured).fitness.r_min_bytes == smallest.flash_bytes
    assert smallest.flash_bytes <= min(c.flash_bytes for c in others)
    assert smallest.fitness == pytest.approx(0.6 * smallest.val_accuracy + 0.4)
    assert controller.view(given).fitness.r_min_bytes == 170_000
    assert controller.view(given).fitness.e_min_mj == smallest.energy_mj


def test_failures_have_a_type_and_never_become_numbers(controller):
    def answer(controller, job):
        if job.kind == "train" and job.seed[1] == 2:
            return Failure(type=FailureKind.DIVERGED, message="NaN")
        if job.kind == "train" and job.seed[1] == 3:
            return Failure(type=FailureKind.WORKER_LOST, message="killed")
        outcome = pretend.answer(controller, job)
        if (
            job.kind == "measure"
            and job.model == pretend.candidates(controller, search_id)[3].model
        ):
            return Measured(measurement=outcome.measurement.model_copy(update={"ram_bytes": 10**6}))
        return outcome

    search_id = pretend.start(controller, generations=1)
    jobs = pretend.work(controller, answer=answer)
    failed = [c for c in pretend.candidates(controller, search_id) if c.state == "failed"]
    assert [c.failure.type for c in failed] == ["diverged", "worker_lost", "too_large"]
    assert all(c.fitness is None and c.energy_mj is None for c in failed)
    attempts = [job.seed[1] for job in jobs if job.kind == "train"]
    assert (attempts.count(2), attempts.count(3)) == (1, 3)
    view = controller.view(search_id)
    assert (view.state, view.counts.failed) == ("done", 3)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (lambda job: True, "smallest network failed"),
        (lambda job: job.kind == "train" and job.probe_clips > 2, "Every finalist failed"),
        (lambda job: job.kind == "score", "Testing candidate"),
    ],
)
def test_a_failed_search_says_why_and_can_be_resumed(controller, broken, cause):
    def answer(controller, job):
        lost = Failure(type=FailureKind.WORKER_LOST, message="out of memory")
        return lost if broken(job) else pretend.answer(controller, job)

    search_id = pretend.start(controller, generations=1)
    pretend.work(controller, answer=answer)
    view = controller.view(search_id)
    assert (view.state, view.picks) == ("failed", {})
    assert cause in view.error
    assert "out of memory" in view.error

    controller.resume(search_id)
    pretend.work(controller)
    view = controller.view(search_id)
    assert (view.state, view.error, view.counts.failed) == ("done", None, 0)


def test_cancel_takes_jobs_back_and_resume_goes_on(open_controller):
    controller, elsewhere = open_controller(), open_controller()
    search_id = pretend.start(controller)
    lease = pretend.claim(controller)
    assert elsewhere.view(search_id).state == "running"
    assert elsewhere.cancel(search_id).state == "cancelled"
    with pytest.raises(ConflictError):
        controller.renew(lease.job_id, lease.token)
    assert pretend.work(controller) == []

    elsewhere.resume(search_id)
    pretend.work(elsewhere)
    assert controller.view(search_id).state == "done"
    with pytest.raises(ConflictError, match="already ended"):
        controller.cancel(search_id)


def test_one_controller_drives_a_search_and_another_takes_over(open_controller):
    first, second, onlooker = open_controller(), open_controller(adopt_all=True), open_controller()
    search_id = pretend.start(first)
    pretend.claim(first, local=True)
    assert pretend.work(second) == []
    first.stop()
    stranded = onlooker.view(search_id)
    assert stranded.state == "queued"
    assert f"stapes resume {search_id}" in stranded.progress.waiting_for
    pretend.work(second)
    assert onlooker.view(search_id).state == "done"


def test_the_interval_widens_when_speakers_differ_and_is_never_a_point():
    def tallies(clips, *correct, label=0):
        return [
            Tally(group=str(i), label=label, correct=n, clips=clips) for i, n in enumerate(correct)
        ]

    assert interval(tallies(200, 180, 180, 180, 180)) == pytest.approx((0.877, 0.92), abs=0.003)
    low, high = interval(tallies(200, 200, 200, 180, 140))
    assert low < 0.8 < 0.97 < high
    assert interval(tallies(10, 10, 10, 10)) == pytest.approx((0.886, 1), abs=0.001)
    deaf_to_the_rare_label = tallies(500, 500, 500) + tallies(5, 0, 0, label=1)
    assert interval(deaf_to_the_rare_label, equal_labels=True) == pytest.approx(
        (0.35, 0.65), abs=0.01
    )


def test_least_ram_is_chosen_only_where_a_limit_needs_it():
    space = SearchSpace(1000, 16_000, 3)
    for genome in map(space.sample, map(Random, range(50))):
        fast, lean = (estimate(genome, 3, Build(least_ram=x)).ram_bytes for x in (False, True))
        if lean < fast:
            break
    assert not plan_build(SearchConfig(max_ram_kb=fast / 1000), genome, 3).least_ram
    assert plan_build(SearchConfig(max_ram_kb=lean / 1000), genome, 3).least_ram
    with pytest.raises(StapesError, match="RAM"):
        plan_build(SearchConfig(max_ram_kb=(lean - 1) / 1000), genome, 3)


@pytest.mark.parametrize(("lead", "kept"), [(0.02, {"band_mean"}), (0.2, {"peak", "band_mean"})])
def test_voices_keep_the_microphones_colour_only_if_that_clearly_helps(controller, lead, kept):
    def answer(controller, job):
        outcome = pretend.answer(controller, job)
        if job.kind != "train":
            return outcome
        accuracy = 0.7 + lead * (job.genome.front_end.normalization == "peak")
        return outcome.model_copy(update={"val_accuracy": accuracy})

    search_id = pretend.start(controller, population=20, generations=3)
    pretend.work(controller, answer=answer)
    later = [c for c in pretend.candidates(controller, search_id) if c.generation in (2, 3)]
    assert {c.genome.front_end.normalization for c in later} == kept
