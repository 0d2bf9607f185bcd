"""Datasets, metrics and plots that give the numbers of the field's own toolkits."""
