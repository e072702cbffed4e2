"""The manual: its theme, the parts that are generated from the code, and the console's Help."""
