"""The jobs that train and test the few-shot paper's methods, and what comes back."""

from typing import ClassVar, Literal

from stapes_core.message import Digest, Message


class MetaTrained(Message):
    kind: Literal["meta-trained"] = "meta-trained"

    def blobs(self) -> list[Digest]:
        return []


class MetaTested(Message):
    kind: Literal["meta-tested"] = "meta-tested"

    def blobs(self) -> list[Digest]:
        return []


class MetaTrainJob(Message):
    kind: Literal["meta-train"] = "meta-train"
    role: ClassVar[Literal["worker"]] = "worker"
    result: ClassVar[type[Message]] = MetaTrained

    def blobs(self) -> list[Digest]:
        return []


class MetaTestJob(Message):
    kind: Literal["meta-test"] = "meta-test"
    role: ClassVar[Literal["worker"]] = "worker"
    result: ClassVar[type[Message]] = MetaTested

    def blobs(self) -> list[Digest]:
        return []


MetaJob = MetaTrainJob | MetaTestJob
MetaOutcome = MetaTrained | MetaTested
