"""No column of a table gives a method the labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import udabench
from support import cli

Y = np.repeat(range(3), 10)
NAMES = np.array(["cat", "dog", "emu"])[Y]
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)).astype("f"), columns=["h", "w"])


def assert_noise_alone(*files):
    for file in files:
        np.testing.assert_array_equal(file.load()[0], NOISE[: file.rows])


@pytest.mark.parametrize(
    ("columns", "options", "named"),
    [
        ({"label": Y // 2, "class_name": NAMES}, {"label_column": "class_name"}, "'label'"),
        ({"label_id": Y // 2, "label": NAMES}, {}, "'label_id'"),
        ({"label": Y // 2}, {"labels": {"a": "y.npy"}}, "'label'"),
        ({"code": 7 - 3 * Y}, {"labels": {"a": "y.npy"}}, "code"),
        ({"code": 7 - 3 * Y, "label": NAMES}, {}, "code"),
        ({"n": range(30), "label": NAMES}, {}, "'n'"),
        ({"n": range(130, 100, -1), "label": NAMES}, {}, "'n'"),
    ],
)
def test_a_telling_column_is_left_out_by_name(capsys, columns, options, named):
    NOISE.assign(**columns).to_csv("a.csv", index=False)
    np.save("y.npy", NAMES)
    assert_noise_alone(*udabench.import_features("own", "x", {"a": "a.csv"}, **options))
    assert named in capsys.readouterr().err


def test_all_domains_end_with_the_same_columns():
    table = NOISE.assign(code=Y, n=range(30), label=NAMES)[["h", "code", "n", "w", "label"]]
    table[:3].drop(columns="label").to_csv("small.csv", index=False)
    table.iloc[:, ::-1].to_csv("large.csv", index=False)
    assert_noise_alone(*udabench.import_features("own", "x", {"a": "small.csv", "b": "large.csv"}))
    assert_noise_alone(*udabench.import_features("own", "x", {"c": "large.csv"}))
    assert "has: code, n" in cli("import", "own", "--backbone", "x", "d=small.csv", code=1).stderr
    assert udabench.predict("1nn", "large.csv", "small.csv").model.signature.columns == ["w", "h"]


def test_without_a_header_a_copy_goes_but_an_indicator_among_counts_stays(capsys):
    NOISE.assign(code=Y, label=NAMES).to_csv("a.csv", index=False, header=False)
    assert_noise_alone(*udabench.import_features("own", "x", {"a": "a.csv"}))
    assert "leaving out column 3" in capsys.readouterr().err
    (NOISE * 9).round().assign(code=Y, label=NAMES).to_csv("a.csv", index=False, header=False)
    assert udabench.import_features("own", "counts", {"a": "a.csv"})[0].width == 3
    assert "column 3 maps one-to-one" in capsys.readouterr().err


def test_coordinates_and_chance_matches_stay():
    Path("a.csv").write_text("x,y,legs,label\n3,8,4,cat\n5,2,4,cat\n4,4,2,emu\n9,1,2,emu")
    assert udabench.import_features("own", "x", {"a": "a.csv"})[0].width == 3
