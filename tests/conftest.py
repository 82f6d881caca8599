import os
import signal

from hypothesis import settings

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("quick")

# Compiling takes most of the tests' time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", "")  # keeps `ecoc` out of the user's cache

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
