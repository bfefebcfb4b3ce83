"""The loop, its batches and its losses. It prints nothing."""
