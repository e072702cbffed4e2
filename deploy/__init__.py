"""Ways to deploy Podbay from a checkout. None of this is in the wheel."""
