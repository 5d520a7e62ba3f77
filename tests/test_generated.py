import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "generated"
examples = runpy.run_path(str(FOLDER / "examples.py"))


@pytest.mark.parametrize("name", examples["EXAMPLES"])
def test_example_is_what_the_generator_writes_today(name):
    assert (FOLDER / name).read_text() == examples["source"](name), "run `make generated`"


def test_no_example_is_left_over():
    assert {path.name for path in FOLDER.glob("*.c*")} == set(examples["EXAMPLES"])
