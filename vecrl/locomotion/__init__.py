"""Parts that locomotion tasks compose. Create them in `setup`: they keep their state in the task."""

from vecrl.locomotion.commands import VelocityCommand
from vecrl.locomotion.gait import Gait
from vecrl.locomotion.stance import standing_height

__all__ = ["Gait", "VelocityCommand", "standing_height"]
