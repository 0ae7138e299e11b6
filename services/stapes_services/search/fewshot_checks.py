"""What the results of the few-shot paper's jobs must be."""

from stapes_core.fewshot import MetaTested, MetaTestJob, MetaTrained, MetaTrainJob


def flaw_in_meta_training(job: MetaTrainJob, trained: MetaTrained) -> str | None:
    return None


def flaw_in_meta_test(job: MetaTestJob, tested: MetaTested) -> str | None:
    return None
