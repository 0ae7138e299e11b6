"""Every candidate of a search, as columns for the browser and as CSV."""

import csv
import io
from collections import defaultdict
from dataclasses import replace

from pydantic import Field
from sqlalchemy import Text, cast, select

from stapes_core import ranking
from stapes_core.figures import Origin
from stapes_core.genome import Genome
from stapes_core.message import Message
from stapes_services.search.records import Records
from stapes_services.store.tables import CandidateRow

_ONE_WEIGHT = {"accuracy_term": (1, 0, 0), "flash_term": (0, 1, 0), "energy_term": (0, 0, 1)}
_FORMULA_STARTS = ("=", "+", "-", "@")


class Columns(Message):
    """One entry in each list for each candidate, in order of id."""

    id: list[int]
    generation: list[int]
    finalist: list[bool]
    state: list[str]
    parents: list[list[int]]
    val_accuracy: list[float | None]
    test_accuracy: list[float | None]
    latency_ms: list[float | None]
    energy_mj: list[float | None]
    cycles: list[int | None]
    flash_bytes: list[int | None]
    ram_bytes: list[int | None]
    origin: list[int | None] = Field(description="A position in `origins`")
    on_front: list[bool] = Field(description="Among the candidates of the same origin")
    fitness: list[float | None]
    accuracy_term: list[float | None] = Field(description="Its fitness with the weights 1, 0, 0")
    flash_term: list[float | None] = Field(description="With 0, 1, 0")
    energy_term: list[float | None] = Field(description="With 0, 0, 1")
    description: list[str]
    failure: list[str | None]


class CandidateTable(Message):
    origins: list[Origin] = Field(description="Figures of two origins are never ranked together")
    columns: Columns


def candidate_table(search: Records) -> CandidateTable:
    row = CandidateRow
    plain = [row.id, row.generation, row.finalist, row.state, row.parents, row.val_accuracy]
    documents = [cast(row.genome, Text), row.measurement, row.test, row.failure]
    query = select(*plain, *documents).where(search.mine).order_by(row.id)
    rows = search.session.execute(query).all()
    *values, genomes, measurements, tests, failures = (
        [each[place] for each in rows] for place in range(len(plain) + len(documents))
    )
    columns = {column.key: value for column, value in zip(plain, values, strict=True)}
    for name in ("latency_ms", "energy_mj", "cycles", "flash_bytes", "ram_bytes"):
        columns[name] = [figures and figures[name] for figures in measurements]

    origins: dict[tuple[tuple[str, str], ...], int] = {}
    columns["origin"] = [
        figures and origins.setdefault(tuple(sorted(figures["origin"].items())), len(origins))
        for figures in measurements
    ]
    return CandidateTable(
        origins=[Origin(**dict(origin)) for origin in origins],
        columns=Columns(
            **columns,
            **_rankings(search, dict(zip(columns["id"], columns["origin"], strict=True))),
            test_accuracy=[test and test["accuracy"] for test in tests],
            description=[Genome.model_validate_json(text).describe() for text in genomes],
            failure=[failure and failure["message"] for failure in failures],
        ),
    )


def _rankings(search: Records, origins: dict[int, int | None]) -> dict[str, list[object]]:
    """`origins` goes by candidate id."""
    points = [point for point in search.points() if point.id in origins]
    comparable = defaultdict(list)
    for point in points:
        comparable[origins[point.id]].append(point)
    leading = {point.id for some in comparable.values() for point in ranking.front(some)}
    columns: dict[str, list[object]] = {"on_front": [each in leading for each in origins]}
    for name in ("fitness", *_ONE_WEIGHT):
        fitness = search.fitness
        if fitness and name in _ONE_WEIGHT:
            alpha, beta, gamma = _ONE_WEIGHT[name]
            fitness = replace(fitness, alpha=alpha, beta=beta, gamma=gamma)
        scores = {point.id: round(fitness(point), 7) for point in points} if fitness else {}
        columns[name] = [scores.get(each) for each in origins]
    return columns


def as_csv(table: CandidateTable) -> str:
    """A heading, then exactly one line for each candidate, so that the page can reorder them."""
    columns = table.columns.model_dump(exclude={"origin", *_ONE_WEIGHT})
    columns["parents"] = [" ".join(map(str, parents)) for parents in table.columns.parents]
    for figure in Origin.model_fields:
        columns[f"{figure}_origin"] = [
            None if place is None else getattr(table.origins[place], figure)
            for place in table.columns.origin
        ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for cells in zip(*columns.values(), strict=True):
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _inert(cell: str) -> str:
    """Where the list separator is `;`, a spreadsheet starts a new cell there, even in quotes."""
    parts = " ".join(cell.split()).split(";")
    return ";".join(f"'{p}" if p.lstrip(' "').startswith(_FORMULA_STARTS) else p for p in parts)
