"""The run folder: settings, checkpoint, mesh and metrics."""
