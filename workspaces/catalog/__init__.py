"""What a person can choose from: machine types, images and the gallery."""
