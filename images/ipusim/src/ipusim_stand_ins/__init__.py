"""Other projects' packages that programs for the SDK rely on, written for the simulator.

ipusim.sdk.import_hook loads each under its own name, so they import their parts by relative names.
"""
