"""Training for the U-Net. Only this package imports PyTorch."""
