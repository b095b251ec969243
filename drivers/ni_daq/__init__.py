"""Driver for NI-DAQmx cards."""
