"""The memory budget that splits every large batch into chunks."""

MAX_CHUNK_ELEMENTS = 2**22
"""The most elements in one intermediate array on a CPU: 16 MiB of float32."""


def get_chunk_size(width: int, max_elements: int = MAX_CHUNK_ELEMENTS) -> int:
    """Return how many rows of `width` elements fit in `max_elements`, and at least 1."""
    return max(1, max_elements // max(1, width))
