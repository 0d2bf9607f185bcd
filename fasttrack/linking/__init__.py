"""Identities from observations: one fitted model links them, and one smoother settles their boxes.

Nothing here looks at a picture. Descriptors and a tracker's paths are evidence if they are given.
"""
