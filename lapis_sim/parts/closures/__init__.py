"""When is a drone known not to be had?"""
