"""Run `python play.py --help`. Once vecrl is installed, `vecrl play` does the same."""

from vecrl.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="play"))
