"""The reference pages' content, as Markdown that is generated from the code."""
