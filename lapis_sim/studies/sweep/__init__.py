"""Many runs of one scenario: which, where they run, and what is kept."""
