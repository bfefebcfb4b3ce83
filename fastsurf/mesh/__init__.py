"""From a level function to a triangle mesh."""
