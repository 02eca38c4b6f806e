"""A script or a page of notes, read as a problem. Nothing in it is run."""
