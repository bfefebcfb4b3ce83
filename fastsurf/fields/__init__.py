"""The learned functions of space: geometry, colour and background."""
