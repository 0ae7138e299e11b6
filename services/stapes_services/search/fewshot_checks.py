"""What the results of the few-shot paper's jobs must be."""

from itertools import product

from stapes_core.fewshot import MetaTested, MetaTestJob, MetaTrained, MetaTrainJob


def flaw_in_meta_training(job: MetaTrainJob, trained: MetaTrained) -> str | None:
    before, most = job.so_far.steps if job.so_far else 0, job.recipe.epochs * job.recipe.steps
    if not before < trained.steps <= most:
        return f"it must end after {before + 1} to {most} steps"
    if bool(trained.checkpoint) == bool(trained.stopped):
        return "it must either have stopped or have a checkpoint"
    if trained.steps == most and not trained.stopped:
        return "it must stop after its last epoch"
    if bool(trained.weights) != bool(trained.curve) or (trained.stopped and not trained.weights):
        return "it must have the weights of its best epoch"
    return None


def flaw_in_meta_test(job: MetaTestJob, tested: MetaTested) -> str | None:
    test = job.test
    scored = [(score.precision, score.ways, score.shots) for score in tested.scores]
    if scored != list(product(test.precisions, test.ways, test.shots)):
        return "it must score each precision, ways and shots of its job, in that order"
    if not all(0 <= value <= 1 for score in tested.scores for _, value in score.accuracy):
        return "an accuracy is a fraction of 1"
    if any(score.queries > test.queries for score in tested.scores):
        return "it has too many queries"
    return None
