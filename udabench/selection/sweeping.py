"""Running a sweep's candidates, and recording what each validator chooses among them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from udabench.arguments import group_by, listed
from udabench.devices import seed_generators, single_threaded
from udabench.errors import UsageError, refuse_unknown
from udabench.home import digest, now
from udabench.methods.method import Task
from udabench.methods.settings import Variant
from udabench.plugins.code import code_digest, folder_of
from udabench.plugins.frames import explain
from udabench.plugins.loading import as_plugin
from udabench.plugins.reads import are_unchanged, reads_of
from udabench.records.record import ORACLE, Record
from udabench.records.store import Store
from udabench.runs.loading import Refit
from udabench.runs.plan import as_json
from udabench.runs.setup import Methods, Setup
from udabench.selection import DEFAULT_VALIDATOR
from udabench.selection.evidence import Evidence
from udabench.selection.grid import Grid, Search, plan_searches
from udabench.selection.validator import Validator
from udabench.suites.metrics import METRICS


@dataclass(frozen=True)
class Sweep:
    """A request that has been checked, and computes only in `run`. Without searches it is a plain run."""

    setup: Setup
    unswept: Sequence[Variant]
    searches: Sequence[Search] = ()
    validators: Sequence[Validator] = ()

    @classmethod
    def plan(
        cls, setup: Setup, methods: Methods, grid: Grid, budget: int | None, select: str | Iterable[str]
    ) -> Sweep:
        searches, unswept = plan_searches(setup.variants(methods), grid, budget, setup.suite.recipe)
        return cls(setup, unswept, searches, _validators(listed(select), setup.registry.validators))

    @property
    def swept(self) -> list[str]:
        return [search.base.method.name for search in self.searches]

    def run(self, candidates: bool = False, keep: Iterable[str] = ()) -> tuple[list[Record], list[Record]]:
        """The table's records, with those of all `candidates` if asked; and the trials that failed."""
        searches = [search for search in self.searches if self.setup.keeps(search.base)] or self.searches
        runs = self.setup.plan([each for search in searches for each in search.candidates], ["evidence"])
        records = self.setup.run(self.unswept, keep)
        evidence = Evidence(self.setup, runs, self.validators)
        store = Store.of(self.setup.suite.name)
        search_of = {id(each.method): search for search in searches for each in search.candidates}
        for on_task in group_by(runs, lambda run: run.record.task):
            task = cache(lambda files=on_task[0].files: files.load()[0])  # read only if a score is missing
            for rivals in group_by(on_task, lambda run: (id(search_of[id(run.method)]), run.record.seed)):
                keys = [run.record.key for run in rivals]
                contest = _Contest(search_of[id(rivals[0].method)], keys, evidence, store)
                records += [contest.judge(task, validator) for validator in self.validators]
                records.append(contest.oracle())
        if candidates:
            records += [evidence.records[run.record.key] for run in runs]
        return records, [record for record in evidence.records.values() if record.status == "failed"]


def _validators(names: list[str], known: Mapping[str, type[Validator]]) -> list[Validator]:
    if ORACLE in names:
        raise UsageError("The oracle reads target labels, so it cannot select. Every sweep shows it.")
    refuse_unknown("validator", names, [*known, "all"])
    chosen = known if "all" in names else dict.fromkeys(names or [DEFAULT_VALIDATOR])
    validators = [known[name]() for name in chosen]
    if bad := [v.name for v in validators if not 0 <= v.folds <= Refit.FOLDS or (v.reverse and not v.folds)]:
        raise UsageError(f"{bad[0]}: folds must be from 0 to {Refit.FOLDS}, and not 0 with `reverse`.")
    return validators


@dataclass(frozen=True)
class _Contest:
    """One method's candidates on one task and seed. Each verdict is stored as a record of its own."""

    search: Search
    keys: Sequence[str]
    evidence: Evidence
    store: Store

    def judge(self, task: Callable[[], Task], validator: Validator) -> Record:
        fits = {key: self.evidence.fits(key, validator) for key in self.keys}
        sound = [key for key in self.keys if all(fit.status == "ok" for fit in fits[key])]
        all_fits = [fit for key in self.keys for fit in fits[key]]
        code, folder = code_digest(type(validator)), folder_of(type(validator))
        choose = partial(self._choose, validator.name, code, all_fits)

        stored = self.store.reuse(self._key(validator.name, code))
        newest = max((fit.created for key in sound for fit in fits[key]), default="")
        reads = stored.selection.get("reads", {}) if stored else {}
        if stored and code and stored.created > newest and are_unchanged(reads, folder):
            scores = dict(zip(self.keys, self.store.arrays(stored.key)["scores"], strict=True))
            return choose({key: scores[key] for key in sound}, reads)

        candidates = [self.evidence.candidate(key, task(), validator) for key in sound]
        try:
            seed_generators(all_fits[0].seed)
            with single_threaded(), as_plugin(type(validator), folder):
                verdicts = [float(score) for score in validator.score(task(), candidates)] if sound else []
            if len(verdicts) != len(sound):
                raise ValueError(f"`score` gave {len(verdicts)} numbers for {len(sound)} candidates.")
        except (Exception, SystemExit) as error:
            return choose({}, error=f"The validator failed. {explain(error, validator.__module__)}")
        return choose(dict(zip(sound, verdicts, strict=True)), reads_of(folder))

    def oracle(self) -> Record:
        fits = [self.evidence.records[key] for key in self.keys]
        return self._choose(ORACLE, None, fits, {fit.key: fit.score for fit in fits if fit.status == "ok"})

    def _key(self, by: str, code: str | None) -> str:
        return digest(self.keys, by, code, self.search.axes, self.search.budget)[:32]

    def _choose(
        self,
        by: str,
        code: str | None,
        fits: list[Record],
        scores: dict[str, float],
        reads: Mapping[str, str] = {},
        error: str = "No candidate was both fitted and given a score.",
    ) -> Record:
        """Store a copy of the best candidate's record, with the time of all `fits`; or else the `error`."""
        usable = [key for key, score in scores.items() if not math.isnan(score)]
        winner = self.evidence.records[max(usable, key=scores.__getitem__, default=self.keys[0])]
        selection = {"validator": by, "code": code, "grid": self.search.axes, "budget": self.search.budget}
        record = replace(
            winner,
            key=self._key(by, code),
            changes=as_json(self.search.base.changes),
            selection=selection | {"candidates": len(self.keys), "usable": len(usable), "reads": dict(reads)},
            uses_target_labels=by == ORACLE,
            seconds=sum(fit.seconds for fit in fits),
            created=now(),
        )
        arrays = {
            "candidates": np.array(self.keys),
            "scores": np.array([scores.get(key, math.nan) for key in self.keys]),
        }
        extras = {}
        if usable:
            arrays |= self.evidence.store.arrays(winner.key)
            extras["confusion"] = self.evidence.store.arrays(winner.key, "confusion")
        else:
            no_scores: dict[str, Any] = dict.fromkeys((*METRICS, "calibration_error"))
            record = replace(record, status="failed", error=error, **no_scores)
        self.store.save(record, arrays, **extras)
        return record
