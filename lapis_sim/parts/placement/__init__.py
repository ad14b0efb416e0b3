"""Where may a job run, and in what pieces?"""
