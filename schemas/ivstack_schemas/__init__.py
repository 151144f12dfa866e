"""The public contract of ivstack: what a client sends and what it gets back."""
