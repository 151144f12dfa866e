"""Whole studies drawn at random, each with a known effect and an oracle to compare with."""
