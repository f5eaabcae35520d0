"""Measures tether beside its peers. `./dev bench` runs this package."""
