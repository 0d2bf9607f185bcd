"""Adapters to other libraries. Each module imports its other side only when it needs it."""
