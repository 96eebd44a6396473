import shutil

from tests.helpers import CARTPOLE
from vecrl.assets.loading import AssetRecord, load_asset


def load_under(record, path):
    with record.active():
        return load_asset(path)


def test_a_record_made_from_a_saved_one_still_serves_a_task_that_has_moved(tmp_path):
    urdf = tmp_path / "rig.urdf"
    shutil.copy(CARTPOLE, urdf)
    first = AssetRecord([tmp_path], {})
    asset = load_under(first, urdf)
    resumed = AssetRecord([tmp_path], first.assets)
    load_under(resumed, urdf)
    elsewhere = tmp_path / "moved"
    assert load_under(AssetRecord([elsewhere], resumed.assets), elsewhere / "rig.urdf") == asset
