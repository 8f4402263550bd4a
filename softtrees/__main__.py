from softtrees.cli import run

run()
