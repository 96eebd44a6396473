"""The functions of `vecrl.frames` that `vecrl.locomotion` offers too."""

from vecrl.frames import heading, rotate

__all__ = ["heading", "rotate"]
