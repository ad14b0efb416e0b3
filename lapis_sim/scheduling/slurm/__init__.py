"""The `slurm` scheduler: a model of slurmctld."""
