"""Fitting the track model, on labelled boxes and on footage."""
