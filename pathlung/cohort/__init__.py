"""Many scans at once: workers and output folders."""
