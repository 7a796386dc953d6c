"""Records as tables, statistics and figures. Nothing here imports torch."""

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
HIDEABLE = ("time", "oracle")
EXTRA_COLUMNS = ("calibration", "a-distance")
ENDINGS = {
    ".tex": "latex",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
    ".json": "json",
}
