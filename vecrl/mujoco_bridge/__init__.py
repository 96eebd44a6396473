"""MuJoCo models of what vecrl simulates, and the conversion of state between the two engines."""
