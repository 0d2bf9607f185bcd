"""Single-object trackers, and MultiTracker, which moves many in one call."""
