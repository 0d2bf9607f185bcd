"""Find, download and run networks. `store` locates the files and `runtime` runs them."""
