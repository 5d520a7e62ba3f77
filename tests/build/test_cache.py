import errno
import os
import pwd
import shlex
import signal
import subprocess
import tempfile

import pytest

from kernelgen import Profile
from kernelgen.build import cache, compiler
from kernelgen.errors import BuildError
from tests import processes
from tests.build import toy

TOY = "from tests.build import toy; assert toy.answer() == 42"


def fetch(content=b"built"):
    """The file's content and path, from the cache or else newly made with this content."""
    with cache.fetch("demo", "key", "file", lambda to: (to / "file").write_bytes(content)) as path:
        return path.read_bytes(), path


def test_an_entry_is_built_once_in_a_private_folder(cold):
    assert fetch(b"first") == fetch(b"second")
    assert cold.stat().st_mode & 0o777 == 0o700


def test_sixteen_processes_share_one_cold_cache(cold, tmp_path):
    script = f"""
        open(f"{tmp_path}/ready-{{os.getpid()}}", "w").close()
        while sum(name.startswith("ready") for name in os.listdir("{tmp_path}")) < 16:
            time.sleep(0.05)
        assert (kg.matmul(np.ones((9, 9)), np.ones((9, 9))) == 9).all()
    """
    racers = [processes.start(script) for _ in range(16)]
    assert [processes.finish(racer) for racer in racers] == [""] * 16
    assert len(cache.entries()) == len(os.listdir(cold)) == 3  # the kernel, the pool, the types


def test_a_build_killed_midway_leaves_the_cache_usable(cold, tmp_path, monkeypatch):
    real = shlex.join(compiler.find().command)
    body = f'[ -z "$DIE" ] || {{ echo half > libtoy.so; kill -9 $PPID; exit; }}; exec {real} "$@"'
    monkeypatch.setenv("CC", str(processes.fake_compiler(tmp_path / "cc", body)))
    with processes.start(TOY, DIE="yes") as victim:
        assert victim.wait() == -signal.SIGKILL
    [draft] = cold.iterdir()
    assert cache.entries() == []

    assert toy.answer() == 42
    assert draft.exists()  # it might be another process's build in progress
    os.utime(draft, (0, 0))
    fetch()
    assert not draft.exists()


def test_a_truncated_library_is_rebuilt(cold):
    processes.run(TOY)
    [library] = cold.glob("*/libtoy.so")
    whole = library.stat().st_size
    os.truncate(library, whole // 3)
    assert toy.answer() == 42
    assert library.stat().st_size == whole


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"bu1lt"),
        lambda path: path.unlink(),
        lambda path: path.chmod(0o666),
        lambda path: path.parent.chmod(0o777),
        lambda path: path.with_name("sha256").unlink(),
        lambda path: path.with_name("sha256").write_bytes(b"\xff\0"),
    ],
)
def test_a_damaged_entry_is_mended_in_place(cold, damage):
    _, path = fetch()
    damage(path)
    assert fetch(b"mended") == fetch(b"again") == (b"mended", path)


def test_a_lax_umask_does_not_make_the_cache_distrust_itself(cold):
    previous = os.umask(0)
    try:
        assert fetch(b"first") == fetch(b"second")
    finally:
        os.umask(previous)


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_nothing_is_loaded_from_a_folder_that_others_can_write(cold, mode):
    fetch(b"replaceable")
    cold.chmod(mode)
    with pytest.warns(UserWarning, match="other users can write.*KERNELGEN_CACHE_DIR"):
        content, path = fetch(b"private")
    assert content == b"private"
    assert not path.exists()


def test_nothing_is_loaded_from_another_users_folder(cold, monkeypatch):
    fetch(b"theirs")
    if os.geteuid() == 0:
        os.chown(cold, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(UserWarning, match="belongs to another user"):
        assert fetch(b"ours")[0] == b"ours"


def test_a_file_where_the_cache_should_be_is_left_alone(cold):
    cold.parent.mkdir()
    cold.write_text("notes")
    with pytest.warns(UserWarning, match="File exists"):
        assert toy.answer() == 42
    assert cold.read_text() == "notes"


def test_a_user_with_no_home_has_a_cache(tmp_path, monkeypatch):
    for name in ("HOME", "KERNELGEN_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert fetch(b"first") == fetch(b"second")
    assert cache.folder().parent == tmp_path
    assert Profile.host().tuning == ()


def test_clearing_spares_whatever_else_shares_the_folder(cold):
    fetch()
    (cold / "results").mkdir()
    (cold / f"photos-{'0' * 24}").mkdir()
    assert cache.clear() == 1
    assert len(os.listdir(cold)) == 2
    assert cache.entries() == []


def test_a_spent_quota_falls_back_like_a_full_disk(cold, tmp_path, monkeypatch):
    real = shlex.join(compiler.find().command)
    quota = f"echo ld: {os.strerror(errno.EDQUOT)}; exit 1"
    body = f'case "$PWD" in */kernels/*) {quota};; esac; exec {real} "$@"'
    monkeypatch.setenv("CC", str(processes.fake_compiler(tmp_path / "cc", body)))
    with pytest.warns(UserWarning, match="quota exceeded"):
        assert toy.answer() == 42
    assert os.listdir(cold) == []


@pytest.mark.filterwarnings("error")
def test_a_failed_build_is_not_mistaken_for_a_bad_cache(cold):
    with pytest.raises(BuildError):
        toy.answer("not C")
    assert os.listdir(cold) == []


@pytest.fixture
def on_disk(tmp_path):
    """Runs a script with its cache on a new file system, which no other process sees."""
    disk = tmp_path / "disk"
    disk.mkdir()

    def wrapper(options):
        mount = f'mount -t tmpfs -o mode=700,{options} tmpfs "$0" && exec "$@"'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(disk)]

    probe = shlex.join([*wrapper("rw"), "true"])
    if subprocess.run(probe, shell=True, capture_output=True).returncode:
        pytest.skip("private mounts are not allowed here")
    return lambda options, script, temporary=tmp_path: processes.run(
        script, wrapper(options), KERNELGEN_CACHE_DIR=disk, TMPDIR=tmp_path / temporary
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [("ro", "Read-only file system"), ("noexec", "noexec"), ("size=8k", "No space left")],
)
def test_an_unusable_disk_costs_only_a_warning(on_disk, options, cause):
    output = on_disk(options, f"{TOY}; assert not os.listdir(os.environ['KERNELGEN_CACHE_DIR'])")
    assert cause in output
    assert output.count("UserWarning") == 1


@pytest.mark.parametrize(
    ("options", "cause"), [("noexec", "cannot be loaded"), ("size=8k", "No space left")]
)
def test_with_nowhere_to_build_the_error_names_the_way_out(on_disk, tmp_path, options, cause):
    script = f"""
        from tests.build import toy
        try:
            toy.answer()
        except kg.errors.BuildError as error:
            print("refused:", error)
        os.environ["KERNELGEN_CACHE_DIR"] = "{tmp_path}/elsewhere"
        assert toy.answer() == 42
    """
    refusal = on_disk(options, script, temporary="disk").partition("refused:")[2]
    assert cause in refusal
    assert "KERNELGEN_CACHE_DIR" in refusal
