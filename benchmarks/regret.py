"""Each validator's regret on the sweeps of `regret.toml`: the oracle's accuracy minus that of its choice."""

from pathlib import Path

import pandas as pd

import udabench
from benchmarks.measure import print_header, print_row
from udabench.records.store import Store


def regrets(results: udabench.Results) -> pd.DataFrame:
    """A row for each method and task, a column for each validator and for a choice at random."""
    runs = results.to_frame()
    runs["validator"] = "`" + runs.selection.str["validator"] + "`"
    sweep = ["suite", "method", "source", "target"]
    accuracy = runs.pivot(index=sweep, columns="validator", values="accuracy")
    oracles = runs[runs.validator == "`oracle`"].set_index(sweep, drop=False)
    accuracy["A choice at random"] = oracles.apply(
        lambda run: pd.Series(Store.of(run.suite).arrays(run.key)["scores"]).mean(), axis=1
    )
    return accuracy.rsub(accuracy.pop("`oracle`"), axis=0)


def print_regrets() -> None:
    table = regrets(udabench.run_experiment(Path(__file__).with_suffix(".toml")))
    by_suite = table.groupby("suite").mean().T
    by_suite["Mean"] = by_suite.mean(axis=1, skipna=False)
    by_suite["Worst sweep"] = table.max(skipna=False)
    print_header("Validator", *by_suite.columns)
    for validator, row in by_suite.sort_values("Mean").iterrows():
        print_row([validator, *("" if pd.isna(value) else f"{value:.1f}" for value in row)])
