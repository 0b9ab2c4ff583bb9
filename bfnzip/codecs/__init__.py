"""Arrays to bits and back. Nothing here knows a file type or opens a file."""
