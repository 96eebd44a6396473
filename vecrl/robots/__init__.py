"""The analysis of a robot's model: its legs, its pose, and the settings that follow from them."""
