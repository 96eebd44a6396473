"""Parts that locomotion tasks compose. Create them in `setup`: they keep their state in the task."""

from vecrl.locomotion.commands import VelocityCommand
from vecrl.locomotion.feet import Feet
from vecrl.locomotion.stance import standing_height

__all__ = ["Feet", "VelocityCommand", "standing_height"]
