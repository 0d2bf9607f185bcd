"""Offline mode: observe the pictures, in independent segments if they can be read so, then link."""
