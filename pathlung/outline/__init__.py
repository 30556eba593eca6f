"""From a lung field on the working grid to a checked mask on the scan's own voxels."""
