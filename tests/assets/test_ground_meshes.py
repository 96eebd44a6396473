"""CI also runs this with the oldest SciPy that vecrl allows. Before 1.11.3, its graph routines mislabel the pieces."""

import trimesh

import vecrl


def test_only_the_piece_that_is_inside_out_is_turned_over(caplog):
    right, wrong = trimesh.creation.box(), trimesh.creation.icosphere(0).apply_translation((5, 0, 0))
    wrong.invert()
    both = right + wrong
    vecrl.Scene().add_ground_mesh((both.vertices, both.faces))
    assert "20 of 32 triangles face into the ground" in caplog.text
