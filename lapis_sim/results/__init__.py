"""Tables and figures of a finished run, and the folder that holds them."""
