"""Measurements of the harness itself. Run each from the top of the checkout: python -m benchmarks.NAME"""
