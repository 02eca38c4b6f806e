"""Marking: the plan evaluated with a learner's values put in."""
