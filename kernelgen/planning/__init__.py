"""Pure functions from a problem and a profile to a plan."""
