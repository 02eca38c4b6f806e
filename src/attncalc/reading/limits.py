"""What is refused before it costs time or memory. docs/inputs.md states these."""

TEXT_BYTES = 256_000_000
PAGE_CHARACTERS = 5_000_000
ARRAY_CELLS = 250_000_000
DEPTH = 32
ALIAS_CELLS = 5_000_000  # values that YAML aliases may add to a file
PASTES = 200  # that are not YAML, and so each cost a reading of the file
NUMBER_LENGTH = 400
HEADS = 1024
LAYERS = 256
HEADS_IN_ALL_LAYERS = 16_384
SUBMISSIONS = 5_000  # files in a class's folder or zip
ZIPPED_FILE_BYTES = 5_000_000  # once unpacked
ZIPPED_BYTES = 200_000_000  # all that is unpacked
POSITION = 10**9
