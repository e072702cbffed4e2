"""What a job is to do, from an IPUJob file or from a file of a workspace."""
