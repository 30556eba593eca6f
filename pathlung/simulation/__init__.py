"""Made-up disease, bodies and scanners."""
