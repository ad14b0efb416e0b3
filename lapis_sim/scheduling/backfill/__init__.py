"""Policies that plan ahead with estimates, over one availability profile."""
