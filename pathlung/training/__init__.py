"""Making models: from ROI tables, or from masks and simulated disease."""
