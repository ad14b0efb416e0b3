"""Policies that match jobs to drones in cycles, as HTCondor does."""
