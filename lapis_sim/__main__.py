from lapis_sim.cli.main import command

command()
