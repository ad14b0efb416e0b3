"""The clock, jobs, resources and records that every other part builds on."""
