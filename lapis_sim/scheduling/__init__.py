"""The scheduler base class and the policies built on it."""
