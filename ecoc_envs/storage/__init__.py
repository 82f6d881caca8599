"""The safetensors container, its migration chain, and atomic writes."""
