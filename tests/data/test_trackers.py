"""Trackers' files, written by their own libraries where they have one, against the true points."""

import pickle
import tracemalloc
from dataclasses import replace
from xml.etree.ElementTree import Element, ElementTree, SubElement

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io

import hcrl
from hcrl.data import Reading, limits
from hcrl.data.io import hdf
from hcrl.data.io.track_files import (
    holds_trajectories,
    interval_table,
    read_trajectories,
    to_table,
)
from hcrl.data.io.writing import table_bytes

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*pickle", "ignore::pandas.errors.PerformanceWarning"
)

RNG = np.random.default_rng(0)
ANIMALS, PARTS = ["m1", "m2"], ["nosé", "tail"]
NAMES = [f"{animal}_{part}" for animal in ANIMALS for part in PARTS]
# [frame, animal, part, axis]
POSES = RNG.uniform(10, 90, (12, 2, 2, 2)).round(3)
POSES[4, 1, 0] = POSES[7, 0] = np.nan


def tracks_of(data):
    return dict(zip(data.entities[0].tolist(), data.states[0].swapaxes(0, 1), strict=True))


def check(data, expected):
    found = tracks_of(data)
    assert set(found) == set(expected)
    for name, states in expected.items():
        np.testing.assert_allclose(found[name], states, rtol=1e-6)


def saved(data, path):
    path.write_bytes(table_bytes(to_table(data), path.suffix, data.table))
    return path


def check_file(path, expected):
    """It is read, and so is what is written for other states."""
    assert holds_trajectories(path, Reading())
    check(data := hcrl.load_trajectories(path), expected)
    out = saved(replace(data, states=data.states + 0.5), path.with_name("out.csv"))
    check(again := hcrl.load_trajectories(out), {k: v + 0.5 for k, v in expected.items()})
    assert again.features == data.features
    return data


def by_name(poses, names=NAMES):
    return dict(zip(names, poses.reshape(len(poses), -1, 2).swapaxes(0, 1), strict=True))


def deeplabcut(unseen=np.nan, likelihood=0.0, poses=POSES):
    levels = {"scorer": ["net"], "individuals": ANIMALS, "bodyparts": PARTS}
    levels["coords"] = ["x", "y", "likelihood"]
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    scores = np.where(np.isnan(poses[..., :1]), likelihood, RNG.uniform(0.5, 1, (12, 2, 2, 1)))
    values = np.concatenate([np.where(np.isnan(poses), unseen, poses), scores], axis=-1)
    return pd.DataFrame(values.reshape(12, -1), columns=columns)


@pytest.mark.parametrize("layout", ["table", "fixed", "csv"])
@pytest.mark.parametrize("missing", [(np.nan, np.nan), (0, 0), (0, 0.01), (55, -1)], ids=str)
def test_deeplabcut(tmp_path, layout, missing):
    several = deeplabcut(*missing)
    one = several.xs("m2", axis=1, level="individuals")
    for frame, expected in ((several, by_name(POSES)), (one, by_name(POSES[:, 1], PARTS))):
        if layout == "csv":
            frame.to_csv(path := tmp_path / "a.csv")
        else:
            frame.to_hdf(path := tmp_path / "a.h5", key="df_with_missing", format=layout, mode="w")
        assert check_file(path, expected).features == ("x", "y")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("layout", ["table", "fixed"])
def test_no_attribute_runs_code(tmp_path, layout):
    def write():
        deeplabcut().to_hdf(path, key="t", format=layout, mode="w")

    path, marker = tmp_path / "a.h5", tmp_path / "marker"
    hostile, attributes = np.bytes_(pickle.dumps(Touch(marker), 0)), []
    write()
    with h5py.File(path) as file:
        for name in ("t", *(f"t/{key}" for key in ("table", "axis1") if key in file["t"])):
            attributes += [(name, key) for key in file[name].attrs]
    for name, key in attributes:
        write()
        with h5py.File(path, "r+") as file:
            file[name].attrs[key] = hostile
        try:
            check(hcrl.load_trajectories(path), by_name(POSES))
        except hcrl.InputError as error:
            assert key != "non_index_axes" or "never loaded" in str(error)
        assert not marker.exists()
    pickle.loads(bytes(hostile)).close()
    assert marker.exists()


def test_plain_pickles_are_parsed_as_pickle_loads_them():
    shared = ("né\n\\t", "尾")
    value = [(1, [shared, shared, ("x", 2**70), ()]), [], "x"]
    assert hdf.plain_pickle(data := pickle.dumps(value, 0)) == pickle.loads(data)


def test_other_hdf5_files_are_refused(tmp_path, monkeypatch):
    def refused(message):
        with pytest.raises(hcrl.InputError, match=message):
            hcrl.load_trajectories(path)

    path = tmp_path / "a.h5"
    refused("No such file")
    path.write_text("frame,x\n")
    refused("cannot be read as a tracker's HDF5")
    with h5py.File(path, "w") as file:
        file["images"] = [1]
    refused("it holds images")
    with h5py.File(path, "w") as file:
        file["t"] = h5py.ExternalLink(str(tmp_path / "b.h5"), "/t")
    refused("keeps t in another file")
    pd.DataFrame({"frame": [0, 1], "x": [{}, Touch("")]}).to_hdf(path, key="t", mode="w")
    refused("never loaded")
    deeplabcut().set_axis([f"img{i}.png" for i in range(12)]).to_hdf(path, key="t", mode="w")
    refused("not DeepLabCut's analysis")
    deeplabcut().to_hdf(path, key="u")
    refused("several tables: t, u")
    deeplabcut().to_hdf(path, key="t", mode="w")
    with h5py.File(path, "r+") as file:
        del file["t/block0_values"]
        file.create_dataset("t/block0_values", (10**7, 10**4), float, chunks=(9, 9))
    refused("bytes unpacked is past the limit")
    with pytest.raises(hcrl.InputError, match="inspect --trajectories"):
        hcrl.load(path)
    monkeypatch.setattr(hdf, "find_spec", lambda name: None)
    refused(r"hcrl\[trackers\]")


def sleap(poses=POSES, tracked=True, videos=1):
    skeleton = sleap_io.Skeleton([*PARTS])
    tracks = [sleap_io.Track(name) if tracked else None for name in ANIMALS]
    frames = [
        sleap_io.LabeledFrame(
            video,
            i,
            [
                sleap_io.PredictedInstance.from_numpy(
                    pose, skeleton, RNG.uniform(size=2), RNG.uniform(), track=track
                )
                for pose, track in zip(animals, tracks, strict=False)
                if not np.isnan(pose).all()
            ][:: (-1) ** i],
        )
        for video in [sleap_io.Video(f"{i}.mp4", open_backend=False) for i in range(videos)]
        for i, animals in enumerate(poses)
    ]
    return sleap_io.Labels(frames)


SLEAP_FILES = {
    "a.slp": sleap_io.save_slp,
    "a.analysis.h5": sleap_io.save_analysis_h5,
    "analysis.csv": sleap_io.save_csv,
    "points.csv": lambda *given: sleap_io.save_csv(*given, format="points"),
    "instances.csv": lambda *given: sleap_io.save_csv(*given, format="instances"),
}


@pytest.mark.parametrize("name", SLEAP_FILES)
def test_sleap(tmp_path, monkeypatch, name):
    SLEAP_FILES[name](sleap(), str(path := tmp_path / name))
    SLEAP_FILES[name](sleap(POSES[:, 1:], tracked=False), str(alone := tmp_path / f"one_{name}"))
    for method in ("open", "exists"):
        monkeypatch.setattr(sleap_io.Video, method, lambda *_, **__: pytest.fail("a video is used"))
    assert check_file(path, by_name(POSES)).features == ("x", "y")
    found = hcrl.load_trajectories(alone)
    found = replace(found, entities=[name.rpartition("_")[2] for name in found.entities[0]])
    check(found, by_name(POSES[:, 1], PARTS))


def test_sleap_and_trackmate_as_other_programs_save_them(tmp_path):
    sleap_io.save_csv(sleap(), path := tmp_path / "a.csv")
    pd.read_csv(path).rename(columns=str.title).to_csv(path, index=False, sep=";", decimal=",")
    check(
        hcrl.load_trajectories(path), by_name(POSES, ["m1_Nosé", "m1_Tail", "m2_Nosé", "m2_Tail"])
    )
    spots_csv(path)
    expected = tracks_of(hcrl.load_trajectories(path))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\r\n"))
    check(hcrl.load_trajectories(path), expected)


def test_sleap_corrections_videos_and_untracked_animals(tmp_path):
    labels, poses, path = sleap(videos=2), POSES.copy(), str(tmp_path / "a.slp")
    poses[2, 0] += 3
    for track in (labels.tracks[0], None):
        mended = sleap_io.Instance.from_numpy(poses[2, 0], labels.skeleton, track=track)
        labels[2].instances.append(mended)
    sleap_io.save_slp(labels, path)
    check(data := hcrl.load_trajectories(path), by_name(poses))
    check(data.take([1]), by_name(POSES))
    assert any("2 point(s) in no track" in note for note in data.warnings)
    sleap_io.save_slp(sleap(tracked=False), path)
    with pytest.raises(hcrl.InputError, match="several animals and no tracks"):
        hcrl.load_trajectories(path)
    sleap_io.save_csv(sleap(), tmp_path / "a.csv", format="frames")
    with pytest.raises(hcrl.InputError, match="a line for each instance"):
        hcrl.load_trajectories(tmp_path / "a.csv")


# Track 0 closes a gap; track 1 splits in two, which merge again. Each has its frames and its y.
BRANCHES = {
    "0": ([0, 1, 3, 4], 5),
    "1_1": ([0, 1], 50),
    "1_2": ([2, 3], 45),
    "1_3": ([2, 3], 55),
    "1_4": ([4, 5], 50),
}
JOINS = [("1_1", "1_2"), ("1_1", "1_3"), ("1_2", "1_4"), ("1_3", "1_4")]
SPOTS = pd.DataFrame(
    [
        (name, name[0], t, 1.5 * t + 1, y + t / 8, 0.0)
        for name, (ts, y) in BRANCHES.items()
        for t in ts
    ],
    columns=["branch", "TRACK_ID", "FRAME", "POSITION_X", "POSITION_Y", "POSITION_Z"],
)
SPOTS = SPOTS.assign(ID=100 + SPOTS.index, QUALITY=RNG.uniform(size=len(SPOTS)), RADIUS=2.5)


def model_xml(path):
    model = SubElement(root := Element("TrackMate"), "Model")
    spots, tracks = SubElement(model, "AllSpots"), SubElement(model, "AllTracks")
    others = SPOTS[:3].assign(ID=[1, 2, 3])
    for _, own in pd.concat([SPOTS, others]).groupby("FRAME"):
        frame = SubElement(spots, "SpotsInFrame")
        for spot in own.drop(columns=["branch", "TRACK_ID"]).astype(str).to_dict("records"):
            SubElement(frame, "Spot", spot, name=f"ID{spot['ID']}")
    ids = SPOTS.groupby("branch").ID.agg(list)
    links = [(name[0], *own[i : i + 2]) for name, own in ids.items() for i in range(len(own) - 1)]
    links += [("1", ids[b][0], ids[a][-1]) for a, b in JOINS] + [("2", 1, 2)]
    for name in "012":
        track = SubElement(tracks, "Track", TRACK_ID=name)
        for _, source, target in (link for link in links if link[0] == name):
            SubElement(track, "Edge", SPOT_SOURCE_ID=str(source), SPOT_TARGET_ID=str(target))
    shown = SubElement(model, "FilteredTracks")
    for name in "01":
        SubElement(shown, "TrackID", TRACK_ID=name)
    ElementTree(root).write(path)


def tracks_xml(path):
    root = Element("Tracks")
    for _, own in SPOTS.groupby("TRACK_ID"):
        particle = SubElement(root, "particle")
        for _, _, t, x, y, z, *_ in own.sort_values("FRAME").astype(str).to_numpy():
            SubElement(particle, "detection", t=t, x=x, y=y, z=z)
    ElementTree(root).write(path)


def spots_csv(path):
    spots = pd.concat([SPOTS, SPOTS[:1].assign(TRACK_ID="", ID=1)]).drop(columns="branch")
    keys, body = spots.to_csv(index=False).split("\n", 1)
    names = "Track ID,Frame,X,Y,Z,Spot ID,Quality,Radius\n"
    path.write_text(f"{keys}\n{names}{names},,(µm),(µm),(µm),,(quality),(µm)\n{body}", "utf-8")


@pytest.mark.parametrize(
    ("write", "name"), [(model_xml, "a.xml"), (tracks_xml, "a.xml"), (spots_csv, "a.csv")]
)
def test_trackmate(tmp_path, write, name):
    expected = {branch: np.full((6, 3), np.nan) for branch in BRANCHES}
    for branch, own in SPOTS.groupby("branch"):
        expected[branch][own.FRAME] = own.filter(like="POSITION")
    write(path := tmp_path / name)
    data = check_file(path, expected)
    assert data.features == ("x", "y", "z")
    assert any("by distance" in note for note in data.warnings) == (write is not model_xml)
    if write is not tracks_xml:
        assert hcrl.load_trajectories(path, roles="observation=RADIUS").features[3:] == ("RADIUS",)


def test_trackmate_recordings_in_one_table_are_no_splits(tmp_path):
    spots = SPOTS[SPOTS.TRACK_ID == "0"].drop(columns="branch")
    for second in (spots, spots.assign(ID=spots.ID + 50, episode=1)):
        both = pd.concat([spots.assign(episode=0)[second.columns], second])
        both.to_csv(tmp_path / "a.csv", index=False)
        assert hcrl.load_trajectories(tmp_path / "a.csv").entities.tolist() == [["0"], ["0"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-40], "line 1: not TrackMate's XML"),
        (lambda text: '<!DOCTYPE a [<!ENTITY b "c">]>' + text, "declares entities"),
        (lambda text: "<svg/>", "no spots of TrackMate under its <svg>"),
        (lambda text: text.replace('SOURCE_ID="100"', 'SOURCE_ID="9"'), "links spot 9"),
        (lambda text: text.replace("SPOT_TARGET_ID", "TO"), "lacks 'SPOT_TARGET_ID'"),
        (lambda text: text.replace("<Edge ", "<Other "), "has no tracks"),
        (lambda text: text.replace('X="2.5"', 'X="far"', 1), 'x is "far"'),
    ],
    ids=range(7),
)
def test_bad_xml_names_the_cause(tmp_path, change, message):
    model_xml(path := tmp_path / "a.xml")
    path.write_text(change(path.read_text()))
    with pytest.raises(hcrl.InputError, match=message):
        hcrl.load_trajectories(path)


POINTS = RNG.uniform(10, 90, (12, 3, 2)).round(3)
FRAME, PARTICLE = np.indices((12, 3)).reshape(2, -1)
LINKED = pd.DataFrame(POINTS.reshape(-1, 2), columns=["y", "x"])
LINKED[["mass", "size", "ecc", "signal", "raw_mass"]] = RNG.uniform(size=(36, 5))
LINKED = LINKED.assign(ep=FRAME % 2.0, frame=FRAME, particle=PARTICLE)


def in_frames(table, path):
    for frame, own in table.groupby("frame"):
        own.to_hdf(path, key=f"Frame_{frame}")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", pd.DataFrame.to_csv),
        ("a.csv", lambda table, path: table.set_index("frame", drop=False).to_csv(path)),
        ("a.csv", lambda x, path: x.set_index(["frame", "particle"], drop=False).to_csv(path)),
        ("a.csv", lambda table, path: table[["y", "x", "mass", "frame", "particle"]].to_csv(path)),
        ("a.parquet", lambda table, path: table.set_index("frame", drop=False).to_parquet(path)),
        ("a.h5", lambda x, path: x.to_hdf(path, key="t", format="table", data_columns=["frame"])),
        ("a.h5", in_frames),
    ],
    ids=range(7),
)
def test_trackpy(tmp_path, name, write):
    write(LINKED, tmp_path / name)
    assert check_file(tmp_path / name, by_name(POINTS, "012")).features == ("y", "x")


def test_vectors_of_one_body_are_no_body_parts(tmp_path):
    names = {"frame": "frame_idx", "particle": "track", "x": "pos.x", "y": "vel.x"}
    LINKED[list(names)].rename(columns=names).to_csv(tmp_path / "a.csv", index=False)
    assert hcrl.load_trajectories(tmp_path / "a.csv").features == ("pos.x", "vel.x")


def test_a_particle_of_a_simulation_keeps_its_mass(tmp_path):
    LINKED[["frame", "particle", "x"]].assign(mass=PARTICLE + 0.5).to_csv(tmp_path / "a.csv")
    assert hcrl.load_trajectories(tmp_path / "a.csv").features == ("x", "mass")


@pytest.mark.parametrize("header", ["# id frame x/m y/m", "#ID\tFR\tX\tY"])
def test_petrack(tmp_path, header):
    rows = LINKED[["particle", "frame", "y", "x"]].sort_values(["particle", "frame"])
    text = rows.to_csv(sep="\t", header=False, index=False)
    (tmp_path / "a.txt").write_text(
        f"# PeTrack project: a.pet\n# framerate: 25 fps\n{header}\n{text}"
    )
    check_file(tmp_path / "a.txt", by_name(POINTS, "012"))


@pytest.mark.parametrize("suffix", [".h5", ".SLP", ".xml", ".npz"])
def test_a_format_that_is_not_written_is_refused(suffix):
    with pytest.raises(hcrl.InputError, match=r"ends in \.csv"):
        table_bytes(LINKED, suffix)


@pytest.mark.parametrize("later", [np.nan, 0, "soon"])
def test_poses_to_be_predicted(tmp_path, later):
    frame = deeplabcut().astype(object)
    frame[3:] = later
    frame.to_csv(tmp_path / "a.csv")
    data = read_trajectories(tmp_path / "a.csv", None, Reading(given=3))
    assert (data.rows >= 0).all() and not any("no value" in note for note in data.warnings)
    np.testing.assert_array_equal(data.states[0, :3], POSES[:3].reshape(3, 4, 2))
    poses = np.nan_to_num(POSES, nan=50)
    predicted = replace(data, states=poses.reshape(1, 12, 4, 2))
    check(hcrl.load_trajectories(saved(predicted, tmp_path / "b.csv")), by_name(poses))
    bounds = interval_table(predicted, replace(predicted, states=predicted.states + 1), ["y"])
    keys = {"frame": np.repeat(np.arange(12), 4), "entity": NAMES * 12}
    y = poses[..., 1].ravel()
    expected = pd.DataFrame(keys | {"y_low": y, "y_high": y + 1})
    pd.testing.assert_frame_equal(bounds, expected, check_dtype=False)


def crowd(path, sizes, length=6):
    """Episodes of some `sizes`, in which each entity stays for three steps."""
    episode = np.repeat(np.arange(len(sizes)), sizes)
    entity = np.concatenate([np.arange(size) for size in sizes])
    keys = pd.DataFrame({"episode": episode, "entity": entity}).loc[np.arange(3 * len(entity)) // 3]
    keys["step"] = keys.entity % (length - 2) + np.arange(len(keys)) % 3
    keys.assign(x=RNG.uniform(size=len(keys)).round(3)).to_csv(path, index=False)
    return pd.read_csv(path)


def peak_of(path):
    tracemalloc.start()
    try:
        return hcrl.load_trajectories(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_with_the_rows_however_unlike_the_episodes(tmp_path):
    peaks = []
    for size in (500, 5000):
        table = crowd(path := tmp_path / "a.csv", [size, *[1] * size])
        data, peak = peak_of(path)
        peaks.append(peak)
        assert to_table(data).x.astype(float).tolist() == table.x.tolist()
    assert peaks[1] < 12 * peaks[0]


def test_too_much_is_refused_before_it_is_padded(tmp_path):
    crowd(path := tmp_path / "a.csv", [limits.ENTITIES + 1])
    with pytest.raises(hcrl.InputError, match="10,001 entities in an episode is past"):
        hcrl.load_trajectories(path)
    crowd(path, [limits.ENTITIES], length=20)
    (tmp_path / "edges.csv").write_text("episode,step,source,target\n0,0,0,1\n")
    with pytest.raises(hcrl.InputError, match="possible edges is past"):
        hcrl.load_trajectories(path, tmp_path / "edges.csv")
    steps = np.arange(120_000)
    pd.DataFrame({"step": steps, "entity": steps // 12, "x": 0.5}).to_csv(path, index=False)
    with pytest.raises(hcrl.InputError, match="values once padded is past"):
        hcrl.load_trajectories(path)
