"""Drones and the pools that provide them."""
