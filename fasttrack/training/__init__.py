"""Network definitions, losses, training and export: the only package that imports torch."""

from fasttrack.core.extras import require

require("torch", "train")
