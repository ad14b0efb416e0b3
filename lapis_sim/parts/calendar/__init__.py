"""What is free when?"""
