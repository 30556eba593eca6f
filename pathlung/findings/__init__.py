"""What the disease inside a lung field is."""
