from tests.io.cluster import cluster  # noqa: F401
