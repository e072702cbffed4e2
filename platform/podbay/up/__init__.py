"""`podbay up`: every service on one machine."""
