"""Device protocols (`base`), the driver registry (`table`) and a subpackage for each device type."""
