"""The package as users get it: built from the source distribution and run far from the checkout."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest
from sklearn import datasets

from tests import processes


@pytest.fixture(scope="module")
def installed(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("an install")
    # With no other option this makes the source distribution, and the wheel from that.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder]
    subprocess.run([*build, pytestconfig.rootpath], check=True, capture_output=True)
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.mark.parametrize("table", [datasets.load_breast_cancer, datasets.load_digits])
def test_the_wheel_correlates_real_tables(installed, table, tmp_path):
    data = table().data
    np.save(tmp_path / "data.npy", data)
    script = """
        from kernelgen.emit.environment import TEMPLATES
        assert TEMPLATES.is_relative_to(os.environ["PYTHONPATH"])
        np.save("r.npy", kg.corrcoef(np.load("data.npy"), rowvar=False))
        assert not {"pandas", "scipy", "typer", "rich"} & set(sys.modules)
    """
    processes.run(script, ["sh", "-c", 'cd "$0" && exec "$@"', tmp_path], PYTHONPATH=installed)
    with np.errstate(invalid="ignore"):  # the digits table has constant columns
        expected = np.corrcoef(data, rowvar=False)
    np.testing.assert_allclose(np.load(tmp_path / "r.npy"), expected, rtol=0, atol=2e-13)


def test_a_warm_start_needs_no_templates_parsed():
    processes.run("correlates()")
    processes.run("correlates(); assert 'jinja2' not in sys.modules")
