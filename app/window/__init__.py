"""The Qt user interface, a thin client of the workflows."""
