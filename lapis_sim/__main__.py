from lapis_sim.cli.main import main

main(prog_name="lapis-sim")
