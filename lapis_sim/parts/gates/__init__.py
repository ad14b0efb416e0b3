"""May a job wait yet?"""
