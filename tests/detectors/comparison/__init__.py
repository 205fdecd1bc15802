"""Measures the detectors, alone and beside other tools."""
