"""What a table must say about how its rows differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from udabench.errors import first_few
from udabench.records.datasets import on_development_data
from udabench.records.record import BUDGET, ORACLE, Record
from udabench.records.row_names import (
    IDLE_MARK,
    NAMES_MARK,
    OUTDATED_MARK,
    SOURCE_ONLY,
    TUNED_MARK,
    assignments,
    chosen_name,
    unmarked,
)
from udabench.suites.suite import SOURCE_FREE

type Rows = Mapping[str, Sequence[Record]]  # by label


def row_notes(rows: Rows, timed: bool) -> list[str]:
    return [
        *fine_tuning_notes(rows),
        *_class_names(rows),
        *_idle_terms(rows),
        *_searches(rows, timed),
        *_choices(rows),
        *_budgets(rows),
        *_lengths(rows),
    ]


def development_notes(record: Record) -> Iterator[str]:
    if on_development_data(record):
        yield "Development dataset: the built-in defaults were chosen on some of this data."


def data_notes(records: Sequence[Record]) -> Iterator[str]:
    yield from development_notes(records[0])
    preparations = dict.fromkeys(record.preparation for record in records if record.preparation)
    for done in preparations:
        sources = dict.fromkeys(record.source for record in records if record.preparation == done)
        where = f" in the tasks from {first_few(sources)}" if len(preparations) > 1 else ""
        yield f"Features are {done}{where}."
    yield from outdated_notes(records)
    if shared := {record.task: record.shared_rows for record in records if record.shared_rows}:
        counts = ", ".join(f"{count} in {source}→{target}" for (source, target), count in shared.items())
        yield f"Some scored rows are also in the source: {counts}."
    yield from dict.fromkeys(remark for record in records for remark in record.remarks)


def outdated_notes(records: Sequence[Record]) -> Iterator[str]:
    if changed := dict.fromkeys(domain for record in records for domain in record.outdated):
        yield (
            f"{OUTDATED_MARK.strip()}: the data of {first_few(changed)} has changed since these runs, "
            "so their figures may no longer hold. Run them again."
        )


def fine_tuning_notes(rows: Rows) -> Iterator[str]:
    tuned = [any(record.finetune for record in records) for records in rows.values()]
    if any(tuned):
        others = "" if all(tuned) else " The other rows keep it frozen."
        yield f"{TUNED_MARK.strip()} fine-tunes the backbone on augmented images.{others}"


def _class_names(rows: Rows) -> Iterator[str]:
    if any(record.uses_class_names for records in rows.values() for record in records):
        yield f"{NAMES_MARK.strip()} uses the classes' names, through the backbone's text side."


def _idle_terms(rows: Rows) -> Iterator[str]:
    """Loss terms that did nothing, so that a tie with source-only is not taken for a verdict on the idea."""
    findings = []
    for label, records in rows.items():
        for term, count in Counter(term for record in records for term in record.idle_terms).items():
            findings.append(f"'{term}' of {unmarked(label)} in {count} of {len(records)} runs")
    if findings:
        meaning = "A loss term never had a gradient, or no term reached the encoder or classifier"
        yield f"{IDLE_MARK.strip()} {meaning}: {'; '.join(findings)}."


def _searches(rows: Rows, timed: bool) -> Iterator[str]:
    """What each sweep tried."""
    sentences = []
    sizes = set()
    for label, (first, *_) in rows.items():
        if selection := first.selection:
            tried = f"{selection['candidates']} {'random settings' if selection['budget'] else 'settings'}"
            method = chosen_name(label, first) or first.method
            sentences.append(f"{method} tried {tried} of {assignments(selection['grid'], ' and ')}.")
        if not first.uses_target_labels and (selection or first.method != SOURCE_ONLY):
            sizes.add(selection.get("candidates", 1))
    if sentences:
        time = ", and its Time covers all of its candidates" if timed else ""
        sentences.append(f"Each task and seed chooses for itself{time}.")
        if any(SOURCE_FREE in first.remarks for first, *_ in rows.values()):
            sentences.append("Unlike the methods, the validators had the source beside the target.")
        if len(sizes) > 1:
            sentences.append("Not all rows had as many settings to choose from.")
        yield " ".join(dict.fromkeys(sentences))


def _choices(rows: Rows) -> Iterator[str]:
    """How often each validator chose what, and how many candidates it could not judge."""
    for label, records in rows.items():
        selection = records[0].selection
        done = [record for record in records if record.selection and record.status == "ok"]
        if done and selection["validator"] != ORACLE:
            chosen = Counter(assignments({k: r.settings[k] for k in selection["grid"]}, ",") for r in done)
            counted = [f"{values} ({count} of {len(done)})" for values, count in chosen.most_common()]
            yield f"{label} chose {first_few(counted, 3)}."
        if lost := sum(r.selection["candidates"] - r.selection["usable"] for r in done):
            yield f"{label}: {lost} candidates' runs failed or got no score."


def _budgets(rows: Rows) -> Iterator[str]:
    """A plugin may declare a budget of its own, which its label would not show."""
    unchosen = {label: _unchosen_budget(first) for label, (first, *_) in rows.items() if first.head}
    differing = [key for key in BUDGET if len({own[key] for own in unchosen.values() if key in own}) > 1]
    budgets: dict[str, list[str]] = defaultdict(list)
    for label, own in unchosen.items():
        if shown := {key: own[key] for key in differing if key in own}:
            budgets[assignments(shown, ",")].append(label)
    if budgets:
        listing = "; ".join(f"{first_few(labels, 3)}: {budget}" for budget, labels in budgets.items())
        yield f"Budgets differ. {listing}."


def _unchosen_budget(record: Record) -> dict[str, int]:
    chosen = {*record.changes, *record.selection.get("grid", ())}
    if chosen & {"steps", "epochs"}:  # either settles the length
        chosen |= {"steps", "epochs"}
    return {} if "preset" in chosen else {key: record.settings[key] for key in BUDGET if key not in chosen}


def _lengths(rows: Rows) -> Iterator[str]:
    """A second phase, or several updates in a step, make a training longer than its `steps`."""
    lengths: dict[str, list[str]] = defaultdict(list)
    for label, records in rows.items():
        counts = [record.training for record in records if record.training]
        if not all(count["budget"] == count["steps"] == count["updates"] for count in counts):
            budget, steps, updates = (_range(counts, name) for name in ("budget", "steps", "updates"))
            length = f"{steps} steps" if updates == steps else f"{updates} updates in {steps} steps"
            lengths[f"{length} on a budget of {budget}"].append(label)
    if lengths:
        listing = "; ".join(f"{', '.join(labels)}: {length}" for length, labels in lengths.items())
        yield f"Some training departs from its budget of steps. {listing}."


def _range(counts: Sequence[Mapping[str, int]], name: str) -> str:
    values = sorted({count[name] for count in counts})
    return f"{values[0]} to {values[-1]}" if len(values) > 1 else str(values[0])
