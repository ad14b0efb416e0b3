"""Many runs: sweeps and plans."""
