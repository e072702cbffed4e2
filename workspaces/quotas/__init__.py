"""What a person or a project may have."""
