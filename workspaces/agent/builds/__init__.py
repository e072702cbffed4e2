"""Building the toolkit and the images from their definitions in images/."""
