"""The console's Admin section."""
