"""What the training of every network shares. It imports PyTorch."""
