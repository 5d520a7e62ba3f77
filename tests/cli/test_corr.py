import io

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from kernelgen.cli.corr import corr

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
R = FRAME.corr()


def run(*arguments, table=FRAME):
    app = typer.Typer()
    app.command()(corr)
    text = table.to_csv()
    result = CliRunner().invoke(app, list(map(str, arguments)), text, catch_exceptions=False)
    assert result.exit_code == 0
    return io.StringIO(result.stdout)


@pytest.mark.parametrize(
    ("arguments", "table", "expected"),
    [
        ([], FRAME, R),
        (["--rows"], FRAME.T, R),
        (["--method", "spearman"], FRAME, FRAME.corr("spearman")),
        (["--against", "b,d"], FRAME, R.loc[["a", "c"], ["b", "d"]]),
        (["--layout", "lower"], FRAME, R.where(np.tri(4, dtype=bool))),
        (["--transform", "1 - r"], FRAME, 1 - R),
        (["--value", "n"], FRAME, R * 0 + 30),
    ],
)
def test_a_pipe_gets_the_matrix_asked_for(arguments, table, expected):
    got = pd.read_csv(run(*arguments, table=table), index_col=0)
    assert (list(got.index), list(got)) == (list(expected.index), list(expected))
    np.testing.assert_allclose(got, expected, atol=1e-12)


def test_top_lists_the_strongest_pairs_once():
    got = pd.read_csv(run("--top", 3, "--p-values"))
    strengths = np.sort(abs(R.to_numpy()[np.triu_indices(4, 1)]))[::-1]
    np.testing.assert_allclose(abs(got.r), strengths[:3])
    assert list(got) == ["x", "y", "r", "n", "p"]


def test_the_output_type_follows_its_name(tmp_path):
    run("-o", tmp_path / "r.npy")
    run("-o", tmp_path / "r.parquet")
    np.testing.assert_allclose(np.load(tmp_path / "r.npy"), R)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "r.parquet").set_index("variable"), R)


def test_a_second_file_is_matched_by_label(tmp_path):
    FRAME[::-1].to_csv(tmp_path / "y.csv")
    got = pd.read_csv(run("--against-file", tmp_path / "y.csv"), index_col=0)
    np.testing.assert_allclose(got, R)


def test_a_formula_label_stays_text():
    got = pd.read_csv(run(table=FRAME.rename(columns={"a": "=1+1"})), index_col=0)
    assert got.index[0] == got.columns[0] == "'=1+1"


def test_neither_the_input_nor_an_old_output_is_lost(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="is the input"):
        run(path, "-o", path)
    with pytest.raises(ValueError):  # noqa: PT011
        run("-o", path, "--missing", "raise", table=FRAME.where(FRAME < 1))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
