import io
from pathlib import Path

import mujoco
import numpy as np
import pytest
import yaml

import vecrl
from tests.helpers import real_robot
from tests.motion.clips import ASSET, BIPED, HEADER, JOINTS, as_text, saved, swaying
from vecrl.assets import clip_csv
from vecrl.assets.loading import load_clips
from vecrl.robots.limbs import find_landmarks
from vecrl.robots.trajectory import trajectory_of

TABLE = swaying()
CLEAN, NAMED = as_text(TABLE), as_text(TABLE, HEADER)
WXYZ = [0, 1, 2, 6, 3, 4, 5, *range(7, 21)]
SHUFFLED = [*range(7), *range(20, 6, -1)]
HEIGHT = 0.75


def fitted(path, asset=ASSET, **options):
    (clip,) = load_clips(path).clips
    return trajectory_of(clip, asset, HEIGHT, 0.02, **options)


def assert_same(path, tmp_path, **options):
    ours, expected = fitted(path, **options), fitted(saved(tmp_path / "clean.csv"))
    for field in ("dof_pos", "link_pos", "link_quat", "link_ang_vel"):
        np.testing.assert_allclose(getattr(ours, field), getattr(expected, field), atol=1e-9)


def by_numpy(**options):
    np.savetxt(file := io.StringIO(), TABLE, **options)
    return file.getvalue()


AS_SAVED = {
    "a header": NAMED,
    "a quoted header": as_text(TABLE, [f'"{name}"' for name in HEADER]),
    "a header that only counts": as_text(TABLE, [f"c{index}" for index in range(21)]),
    "names without a suffix": NAMED.replace("_joint", ""),
    "joints in another order": as_text(TABLE[:, SHUFFLED], [HEADER[index] for index in SHUFFLED]),
    "a header that says wxyz": as_text(TABLE[:, WXYZ], [HEADER[index] for index in WXYZ]),
    "all columns sorted by name": as_text(TABLE[:, np.argsort(HEADER)], sorted(HEADER)),
    "a column of notes": NAMED.replace("\n", ",checked\n"),
    "a column of times": as_text(np.c_[np.arange(31) / 30, TABLE].round(6), ["Time", *HEADER]),
    "times at the end": as_text(np.c_[TABLE, np.arange(31) / 30], [*HEADER, "time_sec"]),
    "pandas' index": as_text(np.c_[np.arange(31), TABLE], ["", *HEADER]),
    "pandas' numbered columns": as_text(TABLE, range(21)),
    "pandas' index and numbered columns": as_text(np.c_[np.arange(31), TABLE], ["", *range(21)]),
    "semicolons": NAMED.replace(",", ";"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": NAMED.replace(",", ", "),
    "a byte-order mark": "\ufeff" + CLEAN,
    "a mark before a header": "\ufeff" + NAMED,
    "blank lines": "\n\n" + NAMED.replace("\n", "\n\n", 3) + "  \n,,,\n",
    "Windows' line ends": NAMED.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "a comma at each end of line": CLEAN.replace("\n", ",\n"),
    "savetxt": by_numpy(),
    "savetxt's header": by_numpy(delimiter=",", header=",".join(HEADER)),
    "a comment that begins like a spreadsheet's error": "#NOTE! in metres\n" + CLEAN,
    "a comment": "# made by hand, in 2026\n" + CLEAN,
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_table_as_people_save_it_is_the_same_clip(tmp_path, how):
    (path := tmp_path / "Clip.CSV").write_bytes(AS_SAVED[how].encode())
    assert_same(path, tmp_path)


def changed(columns, change):
    table = TABLE.copy()
    table[:, columns] = change(table[:, columns])
    return as_text(table)


WRONG = {
    "has 13 joints after the root's 7 columns, and 'biped' has 14": as_text(TABLE[:, :-1]),
    "first column seems to count": as_text(np.c_[np.arange(31), TABLE]),
    "turned by three angles": as_text(np.delete(TABLE, 6, axis=1)),
    "not these of 'biped'.*right_arm_joint": as_text(TABLE[:, :-1], HEADER[:-1]),
    "several columns": as_text(np.c_[TABLE, TABLE[:, -1]], [*HEADER, HEADER[-1]]),
    "in the order wxyz": as_text(TABLE[:, WXYZ]),
    "in degrees": changed(slice(7, None), np.degrees),
    "0.3. m below the ground": changed(2, lambda z: z - 0.3),
    "above the ground": changed(2, lambda z: z + 0.5),
    "centimetres": changed(slice(3), lambda pos: 100 * pos),
    "not a quaternion": changed(slice(3, 7), lambda quat: 2 * quat),
    "another order than the model's": changed(slice(7, None), lambda joints: np.roll(joints, 1, axis=1) * 2),
    "line 2, column 1: 'nan'": CLEAN.replace("\n0.006667", "\nnan"),
    "line 31: there are 20 columns": CLEAN.rpartition(",")[0],
    "line 2, column 1: '#DIV/0!'": CLEAN.replace("\n0.006667", "\n#DIV/0!"),
    "line 2, column 1: '#N/A'": CLEAN.replace("\n0.006667", "\n#N/A"),
    "line 1, column 1: ''": CLEAN[CLEAN.index(",") :],
    "a title, begin it with #": "My dance\n" + CLEAN,
    "has 1 frames": CLEAN.partition("\n")[0],
    "has 0 frames": "",
    "leaps by 2.00 m at 0.[56]": changed(0, lambda x: x + 2 * (np.arange(31) > 15)),
    "do not rise in even": as_text(np.c_[np.delete(np.arange(32), 15) / 60, TABLE], ["t", *HEADER]),
    "even steps": as_text(np.c_[np.arange(31) ** 2 / 900, TABLE], ["t", *HEADER]),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_table_is_refused_by_its_cause(tmp_path, message):
    (path := tmp_path / "clip.csv").write_text(WRONG[message])
    with pytest.raises(vecrl.VecrlError, match=message):
        fitted(path)


@pytest.mark.parametrize("heading", [0, 1.5, -1.5, 2.6, -2.6])
def test_the_order_of_a_quaternion_is_told_at_any_heading(tmp_path, heading):
    table = swaying(heading=heading)
    expected = fitted(saved(tmp_path / "right.csv", table))
    with pytest.raises(vecrl.VecrlError, match=r"task\.motion_quat=wxyz"):
        fitted(wrong := saved(tmp_path / "wrong.csv", table[:, WXYZ]))
    np.testing.assert_allclose(fitted(wrong, quat_order="wxyz").link_pos, expected.link_pos)


def test_text_in_another_encoding_and_too_many_frames_are_refused(tmp_path, monkeypatch):
    (path := tmp_path / "clip.csv").write_bytes(CLEAN.encode("utf-16"))
    with pytest.raises(vecrl.VecrlError, match="CSV UTF-8"):
        fitted(path)
    monkeypatch.setattr(clip_csv, "MOST_FRAMES", 20)
    with pytest.raises(vecrl.VecrlError, match="over 20 frames"):
        fitted(saved(path))


def arrays_of(layout):
    pos, quat, joints, wxyz = TABLE[:, :3], TABLE[:, 3:7], TABLE[:, 7:], TABLE[:, WXYZ][:, 3:7]
    return {
        "parts": {"root_pos": pos, "root_rot": quat, "dof_pos": joints[:, ::-1], "dof_names": JOINTS[::-1], "fps": 30},
        "bytes": {"root_pos": pos, "root_quat": quat, "joint_pos": joints, "joint_names": np.array(JOINTS, "S")},
        "qpos": {"qpos": TABLE[:, WXYZ], "joint_names": ["root", *JOINTS], "frequency": [30.0]},
        "links": {"body_pos_w": pos[:, None], "body_quat_w": wxyz[:, None], "joint_pos": joints, "joint_names": JOINTS},
        "qpos beside the joints": {"qpos": TABLE[:, WXYZ], "dof_pos": joints, "FPS": np.full(31, 30)},
        "qpos beside the root": {"qpos": TABLE[:, WXYZ], "root_pos": pos, "root_rot": quat},
        "a qpos of joints": {"qpos": joints, "root_pos": pos, "root_rot": quat, "time": np.arange(31) / 30},
        "a batch of one": {"root_pos": pos[None], "root_rot": quat[None], "dof_pos": joints[None]},
    }[layout]


LAYOUTS = ["qpos beside the joints", "qpos beside the root", "a qpos of joints", "a batch of one"]


@pytest.mark.parametrize("layout", ["parts", "bytes", "qpos", "links", *LAYOUTS])
def test_each_layout_of_arrays_is_the_same_clip(tmp_path, layout):
    np.savez(tmp_path / "clip.npz", **arrays_of(layout))
    assert_same(tmp_path / "clip.npz", tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dof_names": np.array(JOINTS, object)}, "dof_names is not a plain array"),
        ({"dof_names": JOINTS[1:]}, "names 13 joints, and has positions for 14"),
        ({"root_pos": np.zeros((3, 3))}, r"root_pos has shape \(3, 3\)"),
        ({"root_rot": None}, "no pose of the root"),
        ({"dof_pos": None}, "no joint positions"),
        ({"fps": 0}, "fps must be above 0"),
        ({"fps": [30, 60]}, "2 different values"),
        ({"dof_pos": TABLE[:, 7:].T}, r"root_pos has shape \(31, 3\), and dof_pos \(14, 31\)"),
        ({"root_pos": np.where(np.eye(31, 3, -5), np.nan, 1)}, r"root_pos\[5, 0\] is nan"),
    ],
)
def test_wrong_arrays_are_refused_by_their_names(tmp_path, change, message):
    np.savez(tmp_path / "clip.npz", **{k: v for k, v in (arrays_of("parts") | change).items() if v is not None})
    with pytest.raises(vecrl.VecrlError, match=message):
        fitted(tmp_path / "clip.npz")


@pytest.mark.parametrize("first", ["world", ASSET.links[5].name])
def test_the_root_is_found_from_whichever_link_comes_first(tmp_path, first):
    spec = mujoco.MjSpec.from_file(str(BIPED))
    spec.compiler.fusestatic = False
    spec.worldbody.first_body().add_freejoint()
    data, poses = mujoco.MjData(spec.compile()), []
    names = [first, *(link.name for link in ASSET.links if link.name != first)]
    for data.qpos in TABLE[:, WXYZ]:
        mujoco.mj_kinematics(data.model, data)
        poses.append([[*data.body(name).xpos, *data.body(name).xquat] for name in names])
    pos, quat = np.split(np.array(poses), [3], axis=2)
    named = {"joint_pos": TABLE[:, 7:], "joint_names": JOINTS, "body_names": names}
    np.savez(tmp_path / "clip.npz", body_pos_w=pos, body_quat_w=quat, **named)
    expected = fitted(saved(tmp_path / "clean.csv"))
    np.testing.assert_allclose(fitted(tmp_path / "clip.npz").link_pos, expected.link_pos, atol=1e-6)


def flawed(folder, column, change, frames=slice(200, 203)):
    table = swaying(8)
    table[frames, column] += change
    return saved(folder / "clip.csv", table)


@pytest.mark.parametrize(("column", "change", "message"), [(2, -0.3, "below the ground"), (10, 6.28, "a whole turn")])
def test_a_few_impossible_frames_are_refused_only_where_they_are_used(tmp_path, caplog, column, change, message):
    path = flawed(tmp_path, column, change)
    for seconds in (None, (5.0, 8.0)):
        with pytest.raises(vecrl.VecrlError, match=message) as error:
            fitted(path, seconds=seconds)
        error.match(r"at 6\.[67]\d s, in frame 20[123]")
    assert (len(fitted(path, seconds=6).dof_pos), caplog.text) == (301, "")


@pytest.mark.parametrize(
    ("column", "change", "frames", "message"),
    [
        (2, -0.15, slice(200, 203), "0.15 m below the ground"),
        (10, -1.3, slice(200, 203), "It is held to that"),
        (20, 1.0, slice(200, None), "'right_arm_joint' jumps by 1.0 rad at 6.6"),
    ],
)
def test_a_lesser_flaw_is_named(tmp_path, caplog, column, change, frames, message):
    fitted(flawed(tmp_path, column, change, frames))
    assert message in caplog.text


def test_a_folder_names_the_motions_that_it_leaves_out_and_a_name_may_not_have_two_rates(tmp_path, caplog):
    path = saved(tmp_path / "a_120fps_to_60fps.csv")
    saved(tmp_path / "more/b.csv"), (tmp_path / "c.pkl").touch(), (tmp_path / "LICENSE").touch()
    assert len(load_clips(tmp_path).clips) == 1
    assert "left out: c.pkl, more." in caplog.text
    with pytest.raises(vecrl.VecrlError, match="rates 120 and 60"):
        fitted(path)
    assert fitted(path, fps=60).fps == 60


def test_a_rate_is_read_from_rounded_times_in_any_column_and_from_an_interval(tmp_path):
    table = swaying(5, fps=60)
    timed = saved(tmp_path / "a.csv", np.c_[table, (np.arange(len(table)) / 60).round(2)], [*HEADER, "time"])
    np.savez(tmp_path / "a.npz", **arrays_of("bytes"), dt=1 / 60)
    np.savez(tmp_path / "b.npz", **arrays_of("bytes"), time=np.arange(31) / 60)
    assert [fitted(path).fps for path in (timed, tmp_path / "a.npz", tmp_path / "b.npz")] == [60] * 3


def test_the_rate_comes_from_the_setting_or_the_name_and_seconds_choose_a_part(tmp_path):
    table = swaying(2, fps=60)
    named, plain = saved(tmp_path / "take_102.bvh_60hz.csv", table), saved(tmp_path / "take_60.csv", table)
    assert [len(each.dof_pos) for each in (fitted(named), fitted(plain), fitted(plain, fps=120))] == [101, 201, 51]
    np.testing.assert_allclose(fitted(named, seconds=(0.5, 1.5)).dof_pos, fitted(named).dof_pos[25:76], atol=1e-12)
    assert len(fitted(named, seconds=0.5).dof_pos) == 26
    with pytest.raises(vecrl.VecrlError, match="lasts 2 s"):
        fitted(named, seconds=(3.0, 4.0))


def test_poses_and_velocities_are_mujocos(tmp_path):
    clip, spec = fitted(saved(tmp_path / "clip.csv", swaying(fps=50)), fps=50), mujoco.MjSpec.from_file(str(BIPED))
    spec.compiler.fusestatic = False
    spec.worldbody.first_body().add_freejoint()
    model, step = spec.compile(), 20
    data, poses = mujoco.MjData(model), swaying(fps=50)[:, WXYZ]
    data.qpos = poses[step]
    mujoco.mj_differentiatePos(model, data.qvel, 0.04, poses[step - 1], poses[step + 1])
    mujoco.mj_forward(model, data)
    for index, link in enumerate(ASSET.links):
        body, twist = data.body(link.name), np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, twist, False)
        np.testing.assert_allclose(clip.link_pos[step, index], body.xpos, atol=1e-5)
        assert abs(clip.link_quat[step, index] @ np.roll(body.xquat, -1)) == pytest.approx(1, abs=1e-6)
        np.testing.assert_allclose(
            np.r_[clip.link_ang_vel[step, index], clip.link_lin_vel[step, index]], twist, atol=5e-3
        )


@pytest.mark.slow
def test_the_g1s_links_are_beyondmimics_and_isaac_labs_order_of_joints_is_found(tmp_path):
    asset, dance = vecrl.load_asset(real_robot("g1/scene.xml")), real_robot("g1_dance/dance_60hz.csv")
    names = [link.name.removesuffix("_link") for link in asset.links]
    found = find_landmarks(asset, [names.index(f"{side}_ankle_roll") for side in ("left", "right")])
    limbs = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")
    sided = {f"{side}_{part}" for side in ("left", "right") for part in limbs}
    assert (names[found.anchor], {names[link] for link in found.tracked}) == ("torso", {"pelvis", "torso", *sided})
    clip, config = fitted(dance, asset), yaml.safe_load(real_robot("g1_dance/config.yaml").read_bytes())
    links = {"body_pos_w": clip.link_pos, "body_quat_w": np.roll(clip.link_quat, 1, axis=2), "fps": [50]}
    for order in (slice(None), next(iter(config.values()))["joint_mapping"]):
        np.savez(tmp_path / "clip.npz", joint_pos=clip.dof_pos[:, order], **links)
        np.testing.assert_allclose(fitted(tmp_path / "clip.npz", asset).dof_pos, clip.dof_pos, atol=1e-9)
    np.savez(tmp_path / "clip.npz", joint_pos=clip.dof_pos[:, ::-1], **links)
    with pytest.raises(vecrl.VecrlError, match="in no usual order"):
        fitted(tmp_path / "clip.npz", asset)


@pytest.mark.slow
def test_inspect_describes_and_draws_and_overwrites_no_picture_unasked(cli):
    (
        saved(Path("clips/a.csv")),
        saved(Path("clips/b_60fps.csv"), header=HEADER),
        Path("clips/._a.csv").write_bytes(b"\xff"),
    )
    Path("a.png").write_text("mine")
    assert "a.csv: 31 frames at 30 frames a second (assumed" in cli("inspect", "clips/a.csv").out
    assert (Path("a.png").read_text(), Path("a-2.png").read_bytes()[:4]) == ("mine", b"\x89PNG")
    out = cli("inspect", "clips", "--robot", BIPED, "--picture", "both.png").out
    assert "b_60fps.csv: 31 frames at 60 frames a second, 0.50 s, 14 named joints" in out
    assert [line.split()[1:3] for line in out.splitlines() if line.startswith("a.csv  ")] == [["1.00", "0.20"]]
    assert Path("both.png").stat().st_size > 10_000
    Path("bad.csv").write_text(WRONG["in degrees"])
    assert "in degrees" in cli("inspect", "bad.csv", "--robot", BIPED, status=2).err
    assert "for a clip" in cli("inspect", BIPED, "--picture", "x.png", status=2).err
