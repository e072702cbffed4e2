"""What has been used, and the totals that spare pages from reading all of history."""
