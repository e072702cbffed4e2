"""The tree of Options, execution strategies, and files of options."""
