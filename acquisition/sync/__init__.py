"""Match detector samples to exposures, by a trigger line or by markers in the light."""
