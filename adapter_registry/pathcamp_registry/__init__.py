"""Versions, weights, the gate and the audit log."""
