"""MJCF files, read through MuJoCo's own compiler. Only this package's modules import MuJoCo."""
