"""A module for each command. Its `command` parses, calls the library, and prints."""
