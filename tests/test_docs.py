"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import kernelgen as kg
from kernelgen.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "cuda.md":
        pytest.skip("it needs a GPU")
    if page.name == "dask.md":
        data = np.random.default_rng(0).normal(size=(50, 40))
        pytest.importorskip("dask.array").from_array(data).to_zarr("expression.zarr")
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace["kg"] is kg


@pages_with("console")
def test_commands_run(page):
    for line in "".join(blocks(page, "console")).splitlines():
        result = CliRunner().invoke(app, shlex.split(line.removeprefix("$ kernelgen")))
        assert (line, result.exit_code) == (line, 0)


@pages_with("toml")
def test_profiles_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "profile.toml").write_text(block)
        assert kg.Profile.load(tmp_path / "profile.toml").name in block


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
