"""The compiler, the cache and the loader. Nothing here knows of matrices."""
