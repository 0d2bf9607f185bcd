"""A study that can be handed over: its scene, its tables and its report."""
