"""Which genes spread, and how two genomes differ. Reads any genome as plain JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from math import ceil
from typing import Any

from pydantic import Field
from pydantic_core import from_json
from sqlalchemy import Text, cast, select

from stapes_core.message import Message
from stapes_services.search.records import Records
from stapes_services.store.tables import CandidateRow, Document

MOST_PERIODS = 20


class Allele(Message):
    gene: str
    value: str
    shares: list[float | None] = Field(
        description="In each period, of the candidates or blocks that have the gene, if any do"
    )
    carriers: list[int] = Field(description="In each period")


class GeneSpread(Message):
    periods: list[tuple[int, int]] = Field(description="The first and last generation of each")
    alleles: list[Allele] = Field(description="Of the genes that take more than one value")


class Change(Message):
    gene: str
    before: str | None = Field(description="None: it was added")
    after: str | None = Field(description="None: it was taken out")


def gene_spread(search: Records) -> GeneSpread:
    """Among the measured candidates of whole generations: the first few of one would mislead."""
    row = CandidateRow
    query = select(row.generation, cast(row.genome, Text))
    query = query.where(search.mine, row.state == "measured", row.finalist.is_(False))
    if search.has_open_jobs():
        query = query.where(row.generation != search.generation_at_work)
    genomes = defaultdict(list)
    for generation, genome in search.session.execute(query):
        genomes[generation].append(genome)
    numbers = sorted(genomes)
    length = max(ceil(len(numbers) / MOST_PERIODS), 1)
    periods = [numbers[start : start + length] for start in range(0, len(numbers), length)]

    counts: dict[str, list[Counter[Any]]] = defaultdict(lambda: [Counter() for _ in periods])
    for place, period in enumerate(periods):
        for number in period:  # parsed a generation at a time, which keeps memory flat
            for gene, values in _pooled(list(map(from_json, genomes[number]))):
                counts[gene][place].update(values)
    alleles = []
    for gene, tallies in counts.items():
        values = sorted(set().union(*tallies), key=_natural)
        alleles += [
            Allele(
                gene=gene,
                value=_text(value),
                shares=[round(each[value] / each.total(), 4) if each else None for each in tallies],
                carriers=[each[value] for each in tallies],
            )
            for value in values
            if len(values) > 1
        ]
    return GeneSpread(periods=[(period[0], period[-1]) for period in periods], alleles=alleles)


def differences(before: Any, after: Any, gene: str = "") -> Iterator[Change]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from differences(before.get(name), after.get(name), _within(gene, name))
    elif isinstance(before, list) and isinstance(after, list):
        # Aligned, so that one block more at the start does not read as a change to all.
        old, new = ([json.dumps(x, sort_keys=True) for x in each] for each in (before, after))
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            for was, now in zip_longest(range(start, end), range(new_start, new_end)):
                yield from differences(
                    None if was is None else before[was],
                    None if now is None else after[now],
                    f"{gene} block {(was if now is None else now) + 1}",
                )
    else:
        first, second = (None if each is None else _text(each) for each in (before, after))
        yield Change(gene=gene, before=first, after=second)


def _pooled(values: list[Any], gene: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Each gene under `values`, with all that it is set to. Blocks count wherever they stand."""
    groups: list[Document] = [value for value in values if isinstance(value, dict)]
    sequences = [value for value in values if isinstance(value, list)]
    if groups:
        for name in dict.fromkeys(name for group in groups for name in group):
            yield from _pooled([each[name] for each in groups if name in each], _within(gene, name))
    elif sequences:
        yield _within(gene, "blocks"), [len(each) for each in sequences]
        yield from _pooled([block for each in sequences for block in each], gene)
    elif values:
        yield gene, values


def _within(gene: str, name: str) -> str:
    return f"{gene} · {name}".removeprefix(" · ").replace("_", " ")


def _natural(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_within('', name)} {_text(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
