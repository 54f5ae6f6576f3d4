"""The steps of a front end's search. Each takes the best recipe so far, and yields candidates that may be better.

Every convention of the table is a step by itself. The functions here add what a table cannot say: conventions that
hide each other and are tried together, and numbers that are fitted. `order.py` gives their order.
"""
