"""vecrl as a library: `train` and `Run`. The command line is a shell over this package."""
