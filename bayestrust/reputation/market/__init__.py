"""Simulated and replayed markets, in which policies are compared."""
