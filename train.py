"""Run `python train.py --help`. Once vecrl is installed, `vecrl train` does the same."""

from vecrl.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="train"))
