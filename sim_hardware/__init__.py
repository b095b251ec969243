"""The simulated bench, its devices, and the replay devices."""
