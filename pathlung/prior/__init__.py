"""Two small networks that see the whole scan first: how the patient lies, and the lung fields."""
