"""What an operator does on the server itself: migrate, back up, restore and diagnose."""
