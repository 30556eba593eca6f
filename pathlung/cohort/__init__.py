"""Many scans at once: finding them, running them, and reporting on them."""
