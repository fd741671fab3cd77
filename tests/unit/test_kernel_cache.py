"""The kernels' cache on disk. No GPU is needed."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import run_script
from wheels import require

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels.jit import cache, compiler, verdicts
from gpulinalg._backends.cuda.kernels.jit.parameters import LONG_LONG, POINTER, Struct
from gpulinalg._backends.cuda.kernels.lu.parameters import PARAMETERS

ELF = b"\x7fELF"


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    monkeypatch.setenv("GPULINALG_CACHE_DIR", str(tmp_path))
    done, compile_file = [], compiler._compile

    def counted(file, options):
        done.append(file)
        return compile_file(file, options)

    monkeypatch.setattr(compiler, "_compile", counted)
    return done


@pytest.fixture
def program():
    require(compiler._nvrtc, "NVRTC")
    return compiler.Program.of("row_order.cu", THREADS=64)


def test_the_cache_is_private_and_keyed_on_the_architecture(compilations, program, tmp_path):
    assert compiler.cubin(program, 80) == compiler.cubin(program, 80) != compiler.cubin(program, 90)
    assert len(compilations) == 2
    assert stat.S_IMODE((tmp_path / "kernels").stat().st_mode) == 0o700


def test_a_truncated_entry_is_compiled_again(compilations, program, tmp_path):
    code = compiler.cubin(program, 80)
    (entry,) = entries(tmp_path)
    entry.write_bytes(entry.read_bytes()[:500])
    assert compiler.cubin(program, 80) == compiler.cubin(program, 80) == code
    assert len(compilations) == 2


def test_an_unusable_cache_is_no_error(compilations, program, tmp_path):
    (tmp_path / "kernels").write_text("a file in the way")
    assert compiler.cubin(program, 80).startswith(ELF)


def test_a_failed_compilation_gives_the_log(program):
    with pytest.raises(gl.DeviceError, match="gpu-architecture"):
        compiler.cubin(program, 11)


def test_the_cache_is_keyed_on_the_source_the_options_and_the_compiler(
    compilations, program, monkeypatch
):
    compiler.cubin(program, 80)
    compiler.cubin(program._replace(macros=(("THREADS", 32),)), 80)
    monkeypatch.setitem(compiler._sources(), "walk.cuh", b"")  # which it does not include
    compiler.cubin(program, 80)
    assert len(compilations) == 2
    source = b'#define REAL float\n#define PARTS 1\n#include "matrices.cuh"\n'
    monkeypatch.setitem(
        compiler._sources(), program.file, source + compiler._sources()[program.file]
    )
    for count, file in enumerate((program.file, "hardware.cuh"), 3):
        monkeypatch.setitem(compiler._sources(), file, compiler._sources()[file] + b"\n")
        compiler.cubin(program, 80)
        assert len(compilations) == count
    version, sizes = compiler._compiler_identity()
    assert len(sizes) == 1
    for other in (((99, 0), sizes), (version, [1])):
        monkeypatch.setattr(compiler, "_compiler_identity", lambda other=other: other)
        compiler.cubin(program, 80)
    assert len(compilations) == 6


def test_a_cached_cubin_does_not_hide_a_changed_declaration(compilations, program, monkeypatch):
    compiler.cubin(program, 80)
    swapped = Struct(pivots=POINTER, order=POINTER, n=LONG_LONG)
    monkeypatch.setitem(PARAMETERS, program.file, swapped)
    with pytest.raises(gl.DeviceError, match="Python packs pivots at offset 0"):
        compiler.cubin(program, 80)


def test_an_entry_under_another_name_is_not_used(compilations, program, tmp_path):
    codes = [compiler.cubin(program, architecture) for architecture in (80, 90)]
    first, second = entries(tmp_path)
    first.write_bytes(second.read_bytes())
    assert [compiler.cubin(program, architecture) for architecture in (80, 90)] == codes
    assert len(compilations) == 3


@pytest.mark.parametrize(("mode", "is_used"), [(0o755, True), (0o775, False), (0o777, False)])
def test_a_folder_that_is_open_to_others(compilations, program, tmp_path, mode, is_used):
    (folder := tmp_path / "kernels").mkdir()
    folder.chmod(mode)
    assert compiler.cubin(program, 80) == compiler.cubin(program, 80)
    assert (len(entries(folder)), len(compilations)) == (is_used, 2 - is_used)
    assert stat.S_IMODE(folder.stat().st_mode) == (0o700 if is_used else mode)


def test_another_users_folder_is_not_used(compilations, program, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert compiler.cubin(program, 80).startswith(ELF)
    assert entries(tmp_path) == []


@pytest.mark.parametrize("home", ["/proc", "relative"])  # Not even root can write in /proc.
def test_a_home_that_cannot_be_written(program, monkeypatch, tmp_path, home):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", home)
    for name in ("GPULINALG_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert compiler.cubin(program, 80).startswith(ELF)
    assert not Path(home, ".cache").exists()


def test_a_cache_that_is_deleted_while_in_use(compilations, program, tmp_path):
    code = compiler.cubin(program, 80)
    (tmp_path / "kernels").rename(tmp_path / "gone")
    assert compiler.cubin(program, 80) == compiler.cubin(program, 80) == code
    assert len(compilations) == 2
    assert stat.S_IMODE((tmp_path / "kernels").stat().st_mode) == 0o700


def test_processes_may_fill_one_cache_at_once(compilations, program, tmp_path):
    script = f"""
        import hashlib, os, time
        from gpulinalg._backends.cuda.kernels.jit.compiler import Program
        from gpulinalg._backends.cuda.kernels.jit.compiler import cubin
        os.mkdir(os.path.join({str(tmp_path)!r}, f"ready {{os.getpid()}}"))
        while sum(name.startswith("ready") for name in os.listdir({str(tmp_path)!r})) < 3:
            time.sleep(0.001)
        codes = (cubin(Program.of("row_order.cu", THREADS=32 << at % 4), 80) for at in range(40))
        print(hashlib.sha256(b"".join(codes)).hexdigest())
    """
    with ThreadPoolExecutor(3) as threads:
        results = {(x.stdout, x.stderr) for x in threads.map(run_script, [script] * 3)}
    ((digest, errors),) = results
    assert (len(digest), errors, len(entries(tmp_path))) == (65, "", 4)
    assert compiler.cubin(program, 80).startswith(ELF)
    assert compilations == []


def test_a_full_cache_drops_what_was_used_longest_ago(monkeypatch, tmp_path):
    monkeypatch.setenv("GPULINALG_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_CACHE_BYTES", 2500)
    (tmp_path / "kernels").mkdir(0o700)
    (users := tmp_path / "kernels" / "mine.cu").write_bytes(bytes(3000))
    os.utime(users, (1, 1))
    keys = [cache.key_of(at) for at in range(3)]
    for key, used in zip(keys, (200, 100, 300), strict=True):
        cache.store(key, bytes(1000))
        os.utime(cache._path_of(key), (used, used))
    assert [cache.fetch(key) for key in keys] == [bytes(1000), None, bytes(1000)]
    assert users.exists()


def test_a_failed_write_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setenv("GPULINALG_CACHE_DIR", str(tmp_path))
    cache._path_of(key := cache.key_of(0)).mkdir()  # which no file can replace
    cache.store(key, bytes(1000))
    assert (cache.fetch(key), entries(tmp_path)) == (None, [])


@pytest.mark.parametrize("file", ["jit/trial.py", "qr/proofs.py", "qr/team_proofs.py"])
def test_verdicts_are_keyed_on_every_proof(monkeypatch, file):
    changed, read = compiler.KERNELS_FOLDER / file, Path.read_bytes
    before = verdicts._proofs_key()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"\n" * (path == changed))
    assert verdicts._proofs_key.__wrapped__() != before
