"""Single-object trackers, and MultiTracker, which moves many in one call."""

# Version 1 pickles may begin with a class of a removed module of this package.
import fasttrack.core.migration  # noqa: F401
