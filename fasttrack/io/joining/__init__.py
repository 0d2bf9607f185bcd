"""Several files read as one recording."""
