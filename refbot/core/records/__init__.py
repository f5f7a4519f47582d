"""The structs that refbot stores.

Their field names are file formats, and some go into hashes. Never rename a field.
"""
