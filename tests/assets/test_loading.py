import shutil

from tests.helpers import CARTPOLE
from vecrl.assets.loading import AssetRecord


def test_a_record_made_from_a_saved_one_still_serves_a_task_that_has_moved(tmp_path):
    urdf = tmp_path / "rig.urdf"
    shutil.copy(CARTPOLE, urdf)
    first = AssetRecord([tmp_path], {})
    asset = first.load(urdf)
    resumed = AssetRecord([tmp_path], first.assets)
    resumed.load(urdf)
    elsewhere = tmp_path / "moved"
    assert AssetRecord([elsewhere], resumed.assets).load(elsewhere / "rig.urdf") == asset
