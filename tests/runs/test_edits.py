"""Each edit of a run's files is named, and saved environments never meet another scene."""

import re
import shutil
from pathlib import Path

import pytest

import vecrl
from tests.helpers import CARTPOLE, QUADRUPED

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder

TASK = '''
import vecrl
from helper_of_pole import shaped
SIGN = 1
UNUSED = 1

class Pole(vecrl.load_task("Cartpole")):
    def create_scene(self, scene):
        scene.add_ground(friction=1.0)
        scene.add_actor("cartpole", vecrl.load_asset("pole.urdf"), pos=(0, 0, 2), fixed_base=True)
        scene.add_actor("crate", vecrl.box((1, 1, 1), 5.0), pos=(0, 9, 0.5))

    def setup(self):
        super().setup()
        self.cartpole.set_parameters(armature=0.01)

    def pre_physics_step(self, actions):
        """Pushes."""
        super().pre_physics_step(SIGN * shaped(actions))  # the cart
'''


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))


@pytest.fixture
def run():
    Path("pole.py").write_text(TASK)
    Path("pole.yaml").write_text("train: {gamma: 0.9}")
    Path("helper_of_pole.py").write_text("def shaped(x): return +x\n")
    shutil.copy(CARTPOLE, "pole.urdf")
    return vecrl.train("pole.py", max_iterations=1, num_envs=4, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named", "afresh"),
    [
        (("pole.py", "(SIGN", "(-SIGN"), "Pole.pre_physics_step in pole.py", None),
        (("pole.py", "SIGN = 1", "SIGN = -1"), "SIGN in pole.py", None),
        (("helper_of_pole.py", "+x", "-x"), "shaped in helper_of_pole.py", None),
        (("pole.yaml", "0.9", "0.8"), "pole.yaml) has changed since this run was trained: train.gamma.", None),
        (("pole.urdf", '<mass value="1"/>', '<mass value="3"/>'), "pole.urdf has changed", None),
        (("pole.py", "friction=1.0", "friction=0.5"), "Pole.create_scene", "the ground"),
        (("pole.py", "(1, 1, 1)", "(1, 1, 2)"), "Pole.create_scene", "the actor 'crate'"),
        (("pole.py", "0.01", "0.02"), "Pole.setup", "the armature after setup"),
    ],
)
def test_an_edit_is_named_on_resume(run, caplog, change, named, afresh):
    edit(*change)
    vecrl.train("pole.py", resume=True, max_iterations=2)
    assert named in caplog.text
    assert re.findall("fit: (.*) changed, so they start afresh", caplog.text) == [afresh] * bool(afresh)


def test_comments_and_unused_names_are_no_edit_and_changed_settings_are_named(run, caplog):
    for old, new in (("Pushes.", "It pushes."), ("# the cart", ""), ("UNUSED = 1", "\n\nUNUSED = 2")):
        edit("pole.py", old, new)
    Path("pole.urdf").unlink()
    vecrl.train("pole.py", resume=True, max_iterations=2)
    assert caplog.messages == []
    vecrl.train("pole.py", resume=True, max_iterations=3, overrides={"task.max_force": 9})
    assert "fit: task.max_force (from 400.0 to 9.0) changed" in caplog.text


@pytest.mark.slow
def test_edited_code_is_named_once_by_every_use_of_the_run(run, caplog):
    edit("pole.py", "(SIGN", "(-SIGN")
    edit("pole.urdf", '<mass value="1"/>', '<mass value="3"/>')
    for use in (
        lambda saved: saved.evaluate(2, {"play.episode_length": 2}),
        lambda saved: saved.export("out"),
        lambda saved: saved.policy(),
        lambda saved: vecrl.train(teacher=saved, max_iterations=1, logdir="students"),
    ):
        caplog.clear()
        use(vecrl.Run(run.checkpoint, "pole.py"))
        assert [caplog.text.count(words) for words in ("Pole.pre_physics_step", "the mass of 'cart'")] == [1, 1]


def test_an_edit_during_training_and_a_notebooks_edit_are_named(caplog):
    def cell(sign):
        class Pole(vecrl.load_task("Cartpole")):
            pre_physics_step = (lambda self, a: a) if sign > 0 else (lambda self, a: -a)

        return Pole

    run = vecrl.train(cell(1), max_iterations=1, num_envs=4)
    vecrl.Run(run.path, cell(1)).policy()
    assert caplog.messages == []
    vecrl.Run(run.path, cell(-1)).policy()
    assert "Pole.pre_physics_step" in caplog.text

    Path("late.py").write_text("import vecrl\nclass Late(vecrl.load_task('Cartpole')): GAIN = 1")
    run = vecrl.train("late.py", max_iterations=1, num_envs=4, callback=lambda _: edit("late.py", "= 1", "= 2"))
    vecrl.Run(run.path, "late.py").policy()
    assert "Late.GAIN in late.py" in caplog.text


def test_an_edit_of_a_robots_yaml_is_named_unless_it_is_given_again(caplog):
    Path("dog.yaml").write_text(f"robot: {QUADRUPED.as_posix()}\nstiffness: 20")
    vecrl.train("Quadruped", robot="dog.yaml", max_iterations=1, num_envs=4)
    edit("dog.yaml", "stiffness: 20", "stiffness: 30")
    vecrl.train("Quadruped", resume=True, max_iterations=2)
    assert "(dog.yaml) has changed since this run was trained: task.stiffness." in caplog.text
    caplog.clear()
    vecrl.train("Quadruped", robot="dog.yaml", resume=True, max_iterations=3)
    assert ("task.stiffness (from 20.0 to 30.0)" in caplog.text, "dog.yaml" in caplog.text) == (True, False)
