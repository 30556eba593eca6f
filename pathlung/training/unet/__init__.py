"""Training for the U-Net."""
