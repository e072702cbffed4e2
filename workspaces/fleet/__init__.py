"""Hosts: managing them, taking in their reports, giving them orders, and noticing what is overdue."""
