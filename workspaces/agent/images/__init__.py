"""Images and the toolkit. `base` has the store's interface; the rest builds them from images/."""
