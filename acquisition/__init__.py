"""The acquisition engine, synchronisation, run storage and import."""
