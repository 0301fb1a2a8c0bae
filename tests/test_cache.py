import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from hcrl.cli import cache

# A command that compiles one program, and prints its result and whether it came from the cache.
COMMAND = """
import sys
from hcrl.cli import main, make_app

def double() -> None:
    import jax
    events = []
    jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
    print(jax.jit(lambda x: 2 * x)(21), "/jax/compilation_cache/cache_hits" in events)

sys.exit(main(app=make_app("double", double)))
"""
WITHOUT_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("JAX_") and "CACHE" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return tmp_path / "home/hcrl/compiled"


def start(before=""):
    line = [sys.executable, "-c", before + COMMAND]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def was_cached(process):
    output, log = process.communicate()
    assert output.split()[:1] == ["42"] and "cache" not in log and "Traceback" not in log, log
    return output.split()[1] == "True"


def test_commands_share_a_private_cache_and_mend_a_damaged_entry(folder):
    for process in [start(), start()]:
        was_cached(process)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700 and was_cached(start())
    [entry] = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert not was_cached(start()) and not entry.exists()


def test_a_full_disk_is_harmless_and_leaves_no_part_of_an_entry(folder):
    assert not was_cached(start(WITHOUT_ROOM)) and not list(folder.iterdir())


def test_the_users_own_folder_wins(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "own"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    was_cached(start())
    assert list((tmp_path / "own").iterdir()) and not folder.exists()


def test_it_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    assert not was_cached(start()) and not folder.exists()


def test_the_users_limit_is_kept_to(folder, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_MAX_SIZE", "10")
    assert not was_cached(start()) and not list(folder.iterdir())


def test_the_library_and_a_command_called_from_python_change_no_setting(folder):
    program = """
import gc, os
before = dict(os.environ), gc.get_threshold()
import hcrl.cli
assert hcrl.cli.main(["inspect", "absent.csv"]) == 2
assert before == (dict(os.environ), gc.get_threshold())
import jax
settings = dict(jax.config.values)
hcrl.fit, hcrl.whatif, hcrl.Dynamics
assert settings.items() <= jax.config.values.items() and not jax.config.jax_compilation_cache_dir
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not folder.exists()


def test_make_train_leaves_the_import_of_jax_until_the_cache_is_set():
    program = "import sys, experiments.train; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[1])


@pytest.mark.parametrize("height", [0, 1, 2])
def test_a_folder_that_others_can_change_is_not_used(folder, height, caplog):
    folder.mkdir(parents=True)
    (shared := [folder, *folder.parents][height]).chmod(0o777)
    assert cache.private_folder() is None and str(shared) in caplog.text
    shared.chmod(0o1777)
    assert cache.private_folder() == (folder if height else None)


def test_a_folder_of_another_user_is_not_used(folder, monkeypatch):
    folder.mkdir(parents=True)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cache.private_folder() is None


def test_a_readable_folder_is_made_private(folder):
    folder.mkdir(mode=0o755, parents=True)
    assert cache.private_folder() == folder and stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_folder_that_cannot_be_made_or_written_is_passed_over(folder, monkeypatch, caplog):
    folder.parents[1].touch()
    assert cache.private_folder() is None
    folder.parents[1].unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode would stop root.
    assert cache.private_folder() is None and not caplog.text


def test_pruning_keeps_what_was_used_last_and_what_is_no_entry(tmp_path, monkeypatch):
    for name, used in {"notes": 1, "a-1-cache": 5, "b-1-cache": 3, "c-1-cache": 4}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, 1))
    cache.prune(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1-cache", "c-1-cache", "notes"]
    monkeypatch.setattr(cache, "MOST_ENTRIES", 1)
    cache.prune(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1-cache", "notes"]
