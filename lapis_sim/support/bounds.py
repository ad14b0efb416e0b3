"""Sizes past which input is refused. All lie well above real use."""

DRONES = 1_000_000
LINE_LENGTH = 1 << 22
#: Characters of a file that is read whole: JSON or XML, and any other
JSON = 1 << 31
SETTINGS = 1 << 26
EXPRESSION_LENGTH = 1 << 16
EXPRESSION_NESTING = 200
SWEEP_POINTS = 200_000
SERIES_ROWS = 2_000_000
#: Seconds, about 3,000 years. Dates in milliseconds lie above it.
TIME = 1e11
CORES = 1_000_000_000
#: Any amount of a resource, in the unit of its file
AMOUNT = 1e15
