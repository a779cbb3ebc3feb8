"""What the app needs around the commands."""
