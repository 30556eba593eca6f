"""Which scans and masks belong together: manifests, folders and public data sets."""
