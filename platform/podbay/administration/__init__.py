"""What administrators read, for the API, the console and the metrics alike."""
