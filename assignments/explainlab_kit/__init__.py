"""What students are given: toy networks, data sets and plots, and no exercise's answer."""
