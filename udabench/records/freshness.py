"""Whether a record's features are still those of this home. It reads no rows and no images."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from udabench.backbones.name import BackboneName
from udabench.datasets.links import added_listing
from udabench.features.file import cached_files
from udabench.features.imported import imported_files
from udabench.features.side_by_side import joint_digest, named_in_records
from udabench.records.datasets import dataset_of
from udabench.records.record import Record


def with_outdated(records: Iterable[Record]) -> Iterator[Record]:
    """The records, each naming the domains that were imported, extracted or added anew since its run.

    Features that this home lacks, as with results from another machine, are taken on trust.
    """
    all_files = [*cached_files(), *imported_files()]  # an import wins, as in a run
    present = {(f.facts["dataset"], f.facts["backbone"], named_in_records(f)): f for f in all_files}

    @cache
    def state(dataset: str, backbone: str, domain: str) -> tuple[str, str]:
        """The features' digest, and the time when other images replaced theirs. Either may be empty."""
        name = replace(BackboneName.parse(backbone), scale=None)
        parts = [name] if (dataset, str(name), domain) in present else name.parts
        files = [file for part in parts if (file := present.get((dataset, str(part), domain)))]
        if len(files) < len(parts):
            return "", ""
        listing, added = added_listing(dataset, files[0].domain)
        lagging = any(file.extracted and file.facts["listing"] != listing for file in files)
        return joint_digest([file.digest for file in files]), added if lagging else ""

    for record in records:
        changed = []
        for domain, used in record.features.items():
            digest, replaced = state(dataset_of(record), record.backbone, domain)
            if digest and (digest != used or replaced > record.created):
                changed.append(domain)
        yield replace(record, outdated=tuple(changed)) if changed else record
