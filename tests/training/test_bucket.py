"""Runs whose folder is in a bucket. The bucket is a dictionary, so nothing leaves the process."""

import io
import os
import signal
import sys

import fsspec
import numpy as np
import pytest
from etils.epath import backend, gpath

import hcrl
from hcrl.cli import main
from hcrl.core.errors import InputError, Stopped
from hcrl.core.storage import as_path
from hcrl.hercules.storage import run_digest
from hcrl.training.checkpoints import Checkpoints
from hcrl.training.mirror import on_disk


class Bucket(fsspec.AbstractFileSystem):
    """Like Cloud Storage: there are no folders, and an object appears when it is closed."""

    protocol, cachable = "gs", False

    def __init__(self, **options):
        super().__init__(**options)
        self.objects, self.before_upload = {}, lambda name: None

    def ls(self, path, detail=True, **_):
        path, found = self._strip_protocol(path), {}
        for key, content in self.objects.items():
            if f"{key}/".startswith(f"{path}/") or not path:
                name = "/".join(key.split("/")[: path.count("/") + 1 + bool(path)])
                kind = "file" if name == key else "directory"
                found[name] = {"name": name, "type": kind, "size": len(content)}
        if not found:
            raise FileNotFoundError(path)
        return list(found.values() if detail else found)

    def _open(self, path, mode, **_):
        if mode == "rb":
            self.info(path)
            return io.BytesIO(self.objects[path])
        bucket = self

        class Upload(io.BytesIO):
            def __exit__(self, *_):
                bucket.before_upload(path)
                bucket.objects[path] = self.getvalue()

        return Upload()

    def mv(self, source, target, **_):
        self.objects[self._strip_protocol(target)] = self.objects.pop(self._strip_protocol(source))

    def rm_file(self, path):
        self.objects.pop(path, None)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    bucket = Bucket()
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda name: bucket)
    monkeypatch.chdir(tmp_path)
    yield bucket
    assert list(tmp_path.iterdir()) == []


def test_a_preempted_fit_resumes_from_the_bucket(bucket, sensor_world, sensor_run, tiny, capsys):
    def fit(seconds):
        settings = tiny | {"checkpoint_seconds": seconds, "tensorboard": True}
        return hcrl.fit(sensor_world.levels, seeds=2, settings=settings, out="gs://lab/run")

    def preempt(name):
        if "/autoencoder/20/" in name:
            os.kill(os.getpid(), signal.SIGTERM)

    bucket.before_upload = preempt
    with pytest.raises(Stopped):
        fit(0)
    assert bucket.glob("lab/run/checkpoints/autoencoder/20/*")
    assert bucket.glob("lab/run/tensorboard/autoencoder/events*")
    capsys.readouterr()
    fit(600)
    assert " 20/1000" in capsys.readouterr().err
    assert run_digest(hcrl.restore("gs://lab/run")) == run_digest(sensor_run)
    assert not bucket.exists("lab/run/checkpoints")
    [events] = bucket.glob("lab/run/tensorboard/level_1/events*")
    assert bucket.objects[events].count(b"loss/1") >= 10


def test_a_host_that_dies_in_an_upload_leaves_the_checkpoint_before(bucket, caplog):
    folder = as_path("gs://lab/checkpoints")

    def die(name):
        if name.endswith("_CHECKPOINT_METADATA"):
            raise KeyboardInterrupt

    with on_disk(folder) as local:
        store = Checkpoints(folder, local)
        for step in (1, 2, 3):
            store.save(step, [np.full(3, step)])
        bucket.before_upload = die
        with pytest.raises(KeyboardInterrupt):
            store.save(4, [np.full(3, 4)])
    assert sorted(path.name for path in folder.iterdir()) == ["2", "3", "4"]
    with on_disk(folder) as local:
        step, [values] = Checkpoints(folder, local).latest([np.zeros(3, int)])
    assert (step, values.tolist()) == (3, [3, 3, 3])
    assert "damaged" not in caplog.text


def test_a_bucket_without_its_client_is_refused(bucket, sensor_world, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(InputError, match=r"pip install 'hcrl\[gcs\]'"):
        hcrl.fit(sensor_world.levels, out="gs://lab/run")


def test_no_address_becomes_a_local_folder(bucket, sensor_run):
    with pytest.raises(InputError, match="gs://BUCKET/PATH"):
        hcrl.save(sensor_run, "gcs://lab/run")
    with pytest.raises(InputError, match="local folder"):
        hcrl.generate("sensors", "gs://lab/data")


def test_commands_guard_and_write_files_in_a_bucket(bucket, sensor_run, sensor_folder, capsys):
    hcrl.save(sensor_run, "gs://lab/run")
    bucket.objects["lab/notes.npz"] = b"mine"
    encode = ["encode", "gs://lab/run", str(sensor_folder / "test_indep.csv"), "--out"]
    assert [main([*encode, f"gs://lab/{name}.npz"]) for name in ("z", "z", "notes")] == [0, 0, 2]
    assert np.load(io.BytesIO(bucket.objects["lab/z.npz"]))["latents"].shape == (2, 600, 5)
    assert bucket.objects["lab/notes.npz"] == b"mine"
    assert main(["refine", *encode[1:], "gs://lab/run/new"]) == main(["graph", "gs://lab/run"]) == 2
    errors = capsys.readouterr().err
    assert "must stay as it is" in errors and "Give DATA after RUN" in errors
