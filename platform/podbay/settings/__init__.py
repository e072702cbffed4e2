"""The control plane's settings: `config` reads the variables, and `django` derives Django's from them."""
