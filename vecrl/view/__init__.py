"""Ways to see a task: a viewer in the browser, video, and a page of plots."""
