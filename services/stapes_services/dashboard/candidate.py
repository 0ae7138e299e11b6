"""All that the page of a candidate draws."""

from contextlib import suppress
from functools import cached_property

from pydantic import Field

from stapes_core.blobs import BlobStore
from stapes_core.errors import NotFoundError
from stapes_core.genome import Genome
from stapes_core.jobs import CurvePoint, Trained
from stapes_core.message import Message
from stapes_core.views import CandidateView
from stapes_services.dashboard.anatomy import LayerView, anatomy
from stapes_services.dashboard.clips import Clip, read_array, read_index
from stapes_services.dashboard.genes import Change, differences
from stapes_services.dashboard.mistakes import Mistakes, mistakes
from stapes_services.search.records import Records
from stapes_services.search.views import candidate_view


class Parent(Message):
    id: int
    changes: list[Change] = Field(description="From this parent to the candidate")


class CandidateDetail(Message):
    candidate: CandidateView
    layers: list[LayerView]
    parents: list[Parent]
    curve: list[CurvePoint]
    validation: Mistakes | None = Field(
        description="None if its verdicts were not kept, and for a refit, which learnt the clips"
    )


class Details:
    """Reads the validation clips' index once, for any number of candidates."""

    def __init__(self, search: Records, blobs: BlobStore) -> None:
        self._search = search
        self._blobs = blobs

    def __call__(self, candidate_id: int) -> CandidateDetail:
        search = self._search
        row = search.candidate(candidate_id)
        view = candidate_view(row, search.fitness)
        trained = Trained(**row.training) if row.training else None
        label_count = search.output_count
        return CandidateDetail(
            candidate=view,
            layers=anatomy(view.genome, label_count, view.build, fits=view.state != "rejected"),
            parents=[self._parent(parent_id, view.genome) for parent_id in row.parents],
            curve=trained.curve if trained else [],
            validation=None if view.val_accuracy is None else self._mistakes(trained),
        )

    @cached_property
    def _clips(self) -> list[Clip]:
        return read_index(self._blobs, self._search.dataset.validation)

    def _parent(self, parent_id: int, child: Genome) -> Parent:
        parent = Genome(**self._search.candidate(parent_id).genome)
        changes = differences(parent.model_dump(mode="json"), child.model_dump(mode="json"))
        return Parent(id=parent_id, changes=list(changes))

    def _mistakes(self, trained: Trained | None) -> Mistakes | None:
        if trained and trained.verdicts:
            with suppress(NotFoundError):  # the rest of the page needs no file
                verdicts = read_array(self._blobs, trained.verdicts).tolist()
                return mistakes(self._search.dataset, self._clips, verdicts)
        return None
