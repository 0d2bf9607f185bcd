"""Template matching: dense window scores, the learned agent, and the deep matcher."""

from fasttrack.matching.matcher import METHODS, TemplateMatcher, match_template, similarity_map

__all__ = ["METHODS", "TemplateMatcher", "match_template", "similarity_map"]
