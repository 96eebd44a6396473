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


def test_a_record_names_the_files_that_were_edited_since_it_was_saved(tmp_path):
    urdf = tmp_path / "rig.urdf"
    shutil.copy(CARTPOLE, urdf)
    first = AssetRecord([tmp_path], {})
    saved = load_under(first, urdf)

    def edits():
        load_under(resumed := AssetRecord([tmp_path], first.assets), urdf)
        return resumed.edited()

    assert edits() == []
    urdf.write_text(CARTPOLE.read_text().replace('upper="4"', 'upper="5"'))
    assert edits() == [(urdf, saved, load_asset(urdf))]
    urdf.write_text("<robot")
    assert edits() == [(urdf, saved, None)]
    urdf.unlink()
    assert edits() == []
