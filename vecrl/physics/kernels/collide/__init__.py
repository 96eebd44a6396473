"""Stage 3: collision detection, of shapes with the grounds and with each other.

A routine for one kind of pair puts `Touch`es at the start of `work.touches`, and returns how many. `contacts` then
keeps those within the pair's margin.
"""
