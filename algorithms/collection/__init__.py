"""The backend for plain Gymnasium environments. The modules that workers import avoid JAX."""
