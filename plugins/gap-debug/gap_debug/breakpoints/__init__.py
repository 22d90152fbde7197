"""`--break` and `--step`: pausing a run before a visit."""
