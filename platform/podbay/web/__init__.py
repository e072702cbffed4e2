"""What the console, the API and the gateway share as web servers."""
