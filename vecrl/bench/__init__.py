"""What `vecrl bench` measures. Each part is a module whose `measure` yields figures."""
