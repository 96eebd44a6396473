"""A policy outside vecrl: its export, and that export's run in MuJoCo."""
