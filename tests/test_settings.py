import threading

import pytest

import kernelgen as kg
from kernelgen import errors, settings
from kernelgen.target import host
from tests import processes


def test_blocks_nest_and_end_even_on_an_error():
    with kg.config(threads=3, memory="1GiB") as outer:
        with pytest.raises(KeyError), kg.config(threads=5, profile="generic") as inner:
            raise KeyError
        assert (inner.threads, inner.memory, inner.profile.name) == (5, 1 << 30, "generic")
        assert settings.current() is outer
    assert settings.current() is settings.defaults()


def test_a_block_in_one_thread_leaves_the_others_alone():
    entered, checked = threading.Event(), threading.Event()

    def other():
        with kg.config(threads=77):
            entered.set()
            checked.wait()

    threading.Thread(target=other).start()
    entered.wait()
    threads = settings.current().threads
    checked.set()
    assert threads == settings.defaults().threads


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GiB", 2 << 30), (" 1.5 gb ", 15 * 10**8), ("512M", 512 * 10**6), (2e9, 2 * 10**9)],
)
def test_memory_is_read_in_the_usual_spellings(text, size):
    with kg.config(memory=text) as chosen:
        assert chosen.memory == size


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("threads", value) for value in (0, -1, 1.5, "all", 10**6)],
        *[("memory", value) for value in (2, "lots", "-1GB", "1,5GB", float("nan"), "50%")],
        *[("microtile", value) for value in (8, "8x6", (8,), (8, 0))],
        ("blocking", (96, 208)),
        ("winograd", "no"),
        ("strassen", 4),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"), kg.config(**{name: value}):
        pass


@pytest.fixture
def threads_given(monkeypatch):
    monkeypatch.setattr(host, "usable_cpus", lambda: 6)

    def threads(own, shared):
        monkeypatch.setenv("KERNELGEN_NUM_THREADS", own)
        monkeypatch.setenv("OMP_NUM_THREADS", shared)
        return settings._threads_from_environment.__wrapped__()

    return threads


@pytest.mark.parametrize(
    ("own", "shared", "threads"),
    [("", "", 6), ("3", "5", 3), ("", "5", 5), ("", " 4,2", 4), ("", "0", 6), ("", "auto", 6)],
)
def test_our_thread_variable_comes_before_openmps(threads_given, own, shared, threads):
    assert threads_given(own, shared) == threads


def test_a_bad_thread_variable_is_named(threads_given):
    with pytest.raises(ValueError, match="KERNELGEN_NUM_THREADS must be a whole number"):
        threads_given("many", "")


def test_a_bad_profile_variable_spoils_neither_the_import_nor_threadpoolctl():
    script = """
        import threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            try:
                correlates()
            except kg.errors.ProfileError as error:
                print(error)
    """
    assert "KERNELGEN_PROFILE: no profile 'zen9'" in processes.run(script, KERNELGEN_PROFILE="zen9")


def test_a_missing_library_names_its_extra():
    with pytest.raises(ImportError, match=r'A plot needs no_such_library.*"\.\[plot\]"'):
        errors.require("no_such_library.part", "plot", "A plot")
