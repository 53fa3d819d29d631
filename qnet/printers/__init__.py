"""Array programs as NumPy, JAX and Numba source."""
